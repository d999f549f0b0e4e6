// Searches the calls that the gate refused.
import { auditTable } from "../components/audit-table.js";
import { filters, PERIOD } from "../components/filters.js";
import { pager } from "../components/table.js";
import { gather } from "../lib/calls.js";
import { h } from "../lib/dom.js";

const PAGE_SIZE = 50;

export const title = "Denials";
export const route = "audit:read";

export function controls(visit) {
  return filters("denials", visit, [
    { name: "caller", label: "Caller" },
    { name: "role", label: "Role" },
    { name: "call", label: "Call", placeholder: "Jobs/Submit" },
    { name: "code", label: "Code", placeholder: "authz.denied" },
    ...PERIOD,
  ]);
}

export function load(visit) {
  const { caller, role, call, code, since, until, page } = visit.query;
  const request = { outcome: "denied", principal: caller, role, method: call, code, since, until };

  return gather(page, PAGE_SIZE, async (token, count) => {
    const answer = await visit.call("Admin/ListAudit", {
      ...request,
      page_token: token,
      page_size: count,
    });

    return [answer.records, answer.next_page_token];
  });
}

export function render(found, visit) {
  return h(
    "div",
    { class: "card" },
    auditTable(found.items, "No denial matches."),
    pager("denials", visit, found, "denial"),
  );
}
