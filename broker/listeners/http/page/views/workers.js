// The workers of every broker.
import { actionButton } from "../components/actions.js";
import { badge, detail, gauge, mono, routeNote } from "../components/basics.js";
import { reveal } from "../components/code.js";
import { pager, table } from "../components/table.js";
import { gather } from "../lib/calls.js";
import { h } from "../lib/dom.js";

const DRAIN_ROUTE = "workers:drain";

export const title = "Workers";
export const route = "status:read";

function listWorkers(visit, page, count) {
  return gather(page, count, async (token) => {
    const answer = await visit.call("Admin/ListWorkers", { page_token: token });

    return [answer.workers, answer.next_page_token];
  });
}

export const listAllWorkers = async (visit) => (await listWorkers(visit, "", Infinity)).items;
export const load = (visit) => listWorkers(visit, visit.query.page, 1);

function drainButton({ worker_id: id, name, state }, visit) {
  return (
    state === "ready" &&
    actionButton(visit, {
      verb: "Drain",
      subject: `the worker ${id} on ${name}`,
      consequence:
        "It takes no more jobs, hands back those that outlast its drain time, and exits.",
      method: "Admin/DrainWorker",
      request: { worker: id },
      done: () => `The worker on ${name} is draining.`,
    })
  );
}

function notes({ warnings, lacks }) {
  return [...warnings, ...lacks.map((lack) => `It lacks ${lack}.`)].map((text) =>
    detail(reveal(text)),
  );
}

const share = (label, used, limit) => gauge(label, used, limit, `${used} of ${limit}`);

export function render(found, visit) {
  return [
    !visit.has(DRAIN_ROUTE) && routeNote("Draining a worker", DRAIN_ROUTE),
    h(
      "div",
      { class: "card" },
      table({
        label: "Workers",
        items: found.items,
        key: (worker) => worker.worker_id,
        empty: "No worker is connected, so jobs will wait.",
        columns: [
          [
            "Worker",
            (worker) => [h("strong", {}, reveal(worker.name)), detail(mono(worker.worker_id))],
            "lead id",
          ],
          ["State", (worker) => badge(worker.state), "tight"],
          ["Environment", (worker) => worker.environment, "name"],
          ["Version", (worker) => worker.version, "tight"],
          ["Slots", (worker) => share("Slots", worker.busy_slots, worker.slots), "tight"],
          [
            "Sandboxes",
            (worker) => share("Sandboxes", worker.running_sandboxes, worker.max_sandboxes),
            "tight",
          ],
          ["Warnings", notes, "wide"],
          visit.has(DRAIN_ROUTE) && ["Action", (worker) => drainButton(worker, visit), "actions"],
        ],
      }),
      pager("workers", visit, found, "worker"),
    ),
  ];
}
