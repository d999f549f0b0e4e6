// The held sandboxes, oldest first.
import { actionButton } from "../components/actions.js";
import { age, badge, detail, gauge, routeNote } from "../components/basics.js";
import { reveal } from "../components/code.js";
import { filters } from "../components/filters.js";
import { pager, table } from "../components/table.js";
import { gather } from "../lib/calls.js";
import { h } from "../lib/dom.js";
import { distance, MIB, size } from "../lib/format.js";

const PAGE_SIZE = 100;
const CONTROL_ROUTE = "sandboxes:control_any";

export const title = "Sandboxes";
export const route = "sandboxes:read_any";
export const showsOwn = true;

const stateOf = (sandbox) => (sandbox.paused ? "paused" : sandbox.state);

export function controls(visit) {
  return filters("sandboxes", visit, [
    { name: "key", label: "Key contains" },
    visit.has(route) && { name: "owner", label: "Owner" },
    { name: "state", label: "State", choices: ["running", "paused", "stopped"] },
  ]);
}

// The broker's pages are large and have no filters, so they are narrowed here. A page's token is
// the id of the sandbox before it.
export function load(visit) {
  const { key = "", owner, state, page } = visit.query;
  const matches = (sandbox) =>
    sandbox.sandbox.includes(key) &&
    (!owner || sandbox.owner === owner) &&
    (!state || stateOf(sandbox) === state);

  return gather(page, PAGE_SIZE, async (token, count) => {
    const answer = await visit.call("Sandboxes/List", {
      all_owners: visit.has(route),
      page_token: token,
    });
    const found = answer.sandboxes.filter(matches);

    return [
      found.slice(0, count),
      found.length > count ? found[count - 1].sandbox_id : answer.next_page_token,
    ];
  });
}

function actions({ sandbox, owner, state }, visit) {
  const common = { subject: `the sandbox ${sandbox} of ${owner}`, request: { sandbox, owner } };

  return (
    visit.session.mayControl(owner, CONTROL_ROUTE) && [
      state === "running" &&
        actionButton(visit, {
          ...common,
          verb: "Stop",
          method: "Sandboxes/Stop",
          consequence: "This ends its processes. Its files stay, and its next job starts it again.",
          done: () => `The sandbox ${sandbox} was stopped.`,
        }),
      actionButton(visit, {
        ...common,
        verb: "Release",
        method: "Sandboxes/Release",
        consequence:
          "This removes it, with its files and checkpoints. They cannot be brought back.",
        done: () => `The sandbox ${sandbox} was released.`,
      }),
    ]
  );
}

function footprint(label, bytes, limitMib) {
  if (!limitMib) return size(Number(bytes));
  return gauge(
    label,
    Number(bytes),
    limitMib * MIB,
    `${size(Number(bytes))} of ${size(limitMib * MIB)}`,
  );
}

function description({ sandbox, profile, image, expires_at: expiry }) {
  return [
    h("strong", {}, reveal(sandbox)),
    detail(
      `profile ${profile}`,
      image && `, image ${image}`,
      expiry && `, expires in ${distance(expiry)}`,
    ),
  ];
}

export function render(found, visit) {
  return [
    !visit.has(route) && routeNote("These are your own sandboxes. Seeing everyone's", route),
    visit.has(route) &&
      !visit.has(CONTROL_ROUTE) &&
      routeNote("Stopping or releasing another caller's sandbox", CONTROL_ROUTE),
    h(
      "div",
      { class: "card" },
      table({
        label: "Sandboxes",
        items: found.items,
        key: (item) => item.sandbox_id,
        empty: "No sandbox matches.",
        columns: [
          ["Sandbox", description, "lead title"],
          ["State", (item) => badge(stateOf(item)), "tight"],
          ["Owner", (item) => reveal(item.owner), "name"],
          ["Worker", (item) => reveal(item.worker), "name"],
          ["Age", (item) => age(item.created_at), "figure"],
          ["Last used", (item) => [age(item.used_at), " ago"], "figure"],
          [
            "Memory",
            (item) => footprint("Memory", item.memory_bytes, item.limits?.memory_mib),
            "tight",
          ],
          ["Disk", (item) => footprint("Disk", item.disk_bytes, item.limits?.disk_mib), "tight"],
          ["Actions", (item) => actions(item, visit), "actions"],
        ],
      }),
      pager("sandboxes", visit, found, "sandbox", "sandboxes"),
    ),
  ];
}
