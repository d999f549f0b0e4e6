// The jobs that wait for approval, oldest first.
import { age, mono } from "../components/basics.js";
import { reveal, summary } from "../components/code.js";
import { pager, table } from "../components/table.js";
import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";

export const title = "Approvals";
export const route = "approvals:decide";

export async function load(visit) {
  const page = await visit.call("Admin/ListApprovals", { page_token: visit.query.page });

  return { items: page.approvals, next: page.next_page_token };
}

function reviewLink({ job_id: id }) {
  return h(
    "a",
    { class: "button primary", href: addressOf(`approvals/${id}`), "aria-label": `Review ${id}` },
    "Review",
  );
}

export function render(found, visit) {
  return h(
    "div",
    { class: "card" },
    table({
      label: "Approvals",
      items: found.items,
      key: (item) => item.job_id,
      empty: "No job is waiting for approval.",
      columns: [
        ["Job", (item) => mono(item.job_id), "lead id"],
        ["Requester", (item) => reveal(item.requester), "name"],
        ["Profile", (item) => item.profile, "name"],
        ["Command", (item) => summary(item.summary), "wide"],
        ["Waited", (item) => age(item.created_at), "figure"],
        ["Expires in", (item) => age(item.expires_at), "figure"],
        ["Action", reviewLink, "actions"],
      ],
    }),
    pager("approvals", visit, found, "request"),
  );
}
