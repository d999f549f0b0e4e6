// The state of the whole system at a glance.
import { card, link, mono, quiet, routeNote } from "../components/basics.js";
import { jobTable } from "../components/job-table.js";
import { plot, SAMPLE_MS } from "../components/plot.js";
import { table } from "../components/table.js";
import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { listAllWorkers } from "./workers.js";

const LATEST_JOBS = 6;

export const title = "Overview";
export const route = "status:read";

export async function load(visit) {
  const [status, workers, latest] = await Promise.all([
    visit.call("Admin/GetStatus"),
    listAllWorkers(visit),
    visit.has("jobs:read_any") &&
      visit.call("Jobs/List", { all_owners: true, page_size: LATEST_JOBS }),
  ]);

  return { ...status, workers, jobs: latest.jobs };
}

const total = (items, field) => number(items.reduce((sum, item) => sum + item[field], 0));

function tile(label, figure, href) {
  return h("a", { key: label, class: "tile", href }, h("span", {}, label), h("strong", {}, figure));
}

function tiles({ brokers, workers }, { approvals }) {
  return h(
    "div",
    { class: "tiles" },
    tile("Running", total(brokers, "running_jobs"), addressOf("jobs", { status: "running" })),
    tile("Waiting", total(brokers, "waiting_jobs"), addressOf("jobs", { status: "queued" })),
    approvals &&
      tile(
        "To approve",
        [approvals.approvals.length, approvals.next_page_token && "+"],
        addressOf("approvals"),
      ),
    tile(
      "Slots in use",
      `${total(workers, "busy_slots")} of ${total(workers, "slots")}`,
      addressOf("workers"),
    ),
    tile("Running sandboxes", total(workers, "running_sandboxes"), addressOf("sandboxes")),
  );
}

function plots(samples) {
  const column = (field, scale = 1) => samples.map((sample) => sample[field] * scale);

  return h(
    "div",
    { class: "plots" },
    plot("Jobs", [
      ["running", column("running_jobs")],
      ["waiting", column("waiting_jobs")],
    ]),
    plot("Jobs a second", [["finished", column("finished_jobs", 1000 / SAMPLE_MS)]]),
    plot("Mean milliseconds", [
      ["running", column("wall_ms")],
      ["waiting", column("queue_ms")],
    ]),
  );
}

function brokerTable({ brokers, store }) {
  return table({
    label: "Brokers",
    items: brokers,
    key: (broker) => broker.broker_id,
    columns: [
      ["Host", ({ name }, index) => [name, index === 0 && quiet(" (this one)")], "lead"],
      ["Version", (broker) => broker.version],
      ["Store", () => store],
      ["Policy", (broker) => mono(broker.policy)],
      ["Running", (broker) => number(broker.running_jobs), "figure"],
      ["Waiting", (broker) => number(broker.waiting_jobs), "figure"],
    ],
  });
}

export function render(data, visit) {
  return [
    tiles(data, visit.session),
    card({ title: "This broker's load" }, plots(data.samples)),
    card(
      { title: "Latest jobs", aside: link("jobs", {}, "All jobs") },
      data.jobs
        ? jobTable(data.jobs, "No job has been submitted.")
        : routeNote("Seeing everyone's jobs", "jobs:read_any"),
    ),
    card({ title: "Brokers" }, brokerTable(data)),
  ];
}
