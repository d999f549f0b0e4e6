// Searches the jobs.
import { notice, routeNote } from "../components/basics.js";
import { filters, PERIOD } from "../components/filters.js";
import { jobTable } from "../components/job-table.js";
import { pager } from "../components/table.js";
import { addressOf } from "../lib/address.js";
import { gather } from "../lib/calls.js";
import { h, holdsSelection } from "../lib/dom.js";
import { readLabels } from "../lib/labels.js";

const PAGE_SIZE = 50;
const JOB_ID = /^j_[0-9a-z]{20,}$/;
const STATES = ["awaiting_approval", "queued", "running", "finished"];
const VERDICTS = [
  "ok",
  "failed",
  "signaled",
  "wrong_answer",
  "compile_error",
  "wall_limit",
  "cpu_limit",
  "memory_limit",
  "task_limit",
  "disk_limit",
  "output_limit",
  "cancelled",
  "denied",
  "lost",
  "error",
];

export const title = "Jobs";
export const route = "jobs:read_any";
export const showsOwn = true;

// A job's id leads straight to the job. Any other id is one that a caller gave.
export function controls(visit) {
  return filters(
    "jobs",
    visit,
    [
      { name: "id", label: "Id", placeholder: "j_…" },
      visit.has(route) && { name: "owner", label: "Owner" },
      { name: "status", label: "Status", choices: [...STATES, ...VERDICTS] },
      { name: "label", label: "Labels", placeholder: "name=value" },
      ...PERIOD,
    ],
    (values) =>
      JOB_ID.test(values.id) ? addressOf(`jobs/${values.id}`) : addressOf("jobs", values),
  );
}

// New jobs push older ones off the page, so the list stands still while someone is using it.
function isInUse() {
  const rows = document.querySelector("main tbody");

  return rows !== null && (rows.contains(document.activeElement) || holdsSelection(rows));
}

export async function load(visit) {
  const { id, owner, status, label, since, until, page } = visit.query;
  const request = {
    all_owners: visit.has(route),
    id,
    owner,
    since,
    until,
    labels: readLabels(label),
    [STATES.includes(status) ? "state" : "verdict"]: status,
  };
  let isIncomplete = false;

  const found = await gather(page, PAGE_SIZE, async (token, count) => {
    const answer = await visit.call("Jobs/List", {
      ...request,
      page_token: token,
      page_size: count,
    });

    isIncomplete ||= answer.incomplete;
    return [answer.jobs, answer.next_page_token];
  });
  if (visit.data === null || !isInUse()) return { ...found, isIncomplete };

  const fresh = new Map(found.items.map((job) => [job.job_id, job]));
  const items = visit.data.items.map((job) => fresh.get(job.job_id) ?? job);
  return { ...visit.data, items, isHeld: true };
}

export function render(found, visit) {
  return [
    !visit.has(route) && routeNote("These are your own jobs. Seeing everyone's", route),
    found.isIncomplete &&
      notice(
        "waiting",
        "Jobs from before the upgrade are still being indexed, so some may be missing.",
      ),
    h(
      "div",
      { class: "card" },
      jobTable(found.items, "No job matches."),
      pager("jobs", visit, found, "job"),
    ),
    found.isHeld && h("p", { class: "note held" }, "Paused while you are in the list."),
  ];
}
