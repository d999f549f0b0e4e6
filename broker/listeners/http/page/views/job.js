// One job: what it ran, how it ended, what it printed and used, and what the gate decided about it.
import { actionButton } from "../components/actions.js";
import { auditTable } from "../components/audit-table.js";
import {
  badge,
  button,
  card,
  facts,
  gauge,
  link,
  mono,
  routeNote,
  time,
  toneOf,
} from "../components/basics.js";
import { codeBlock, reveal } from "../components/code.js";
import { labelLinks } from "../components/job-table.js";
import { renderRequest } from "../components/request.js";
import { table } from "../components/table.js";
import { h, redraw } from "../lib/dom.js";
import { duration, MIB, number, size } from "../lib/format.js";
import { Output } from "../output/output.js";
import { compilerScreen, endingOf, renderOutcome } from "./job-outcome.js";

const CASES_SHOWN = 50;
const RECORDS_SHOWN = 100;
// Other operations return a sandbox's contents, which are only for their caller.
const OPERATIONS_WITH_LOGS = [
  "",
  "ContainerImages/Add",
  "ContainerImages/Build",
  "Sandboxes/Commit",
];

export const title = ({ id }) => `Job ${id}`;
export const route = "jobs:read_any";
export const showsOwn = true;

// The command never changes, and neither does a job that has finished.
async function loadJob(visit) {
  const earlier = visit.data?.job;

  if (earlier?.result) return earlier;
  return {
    ...earlier,
    ...(await visit.call("Jobs/Get", { job_id: visit.id, with_command: !earlier })),
  };
}

export async function load(visit) {
  const job = await loadJob(visit);
  const trail =
    visit.has("audit:read") &&
    (await visit.call("Admin/ListAudit", { job_id: visit.id, page_size: RECORDS_SHOWN }));

  if (OPERATIONS_WITH_LOGS.includes(job.operation)) visit.state.output ??= new Output(visit);
  visit.state.compiler ??= compilerScreen(job.result?.compile);
  return { job, trail };
}

function cancelButton(job, visit) {
  if (!visit.session.mayControl(job.owner, "jobs:control_any"))
    return routeNote("Cancelling it", "jobs:control_any");
  return actionButton(visit, {
    verb: "Cancel",
    subject: `the job of ${job.owner}`,
    consequence: "This ends the job and all its processes.",
    method: "Jobs/Cancel",
    request: { job_id: job.job_id },
    done({ result }) {
      if (!result) return "The job has been told to end.";
      return result.verdict === "cancelled"
        ? "The job was cancelled."
        : `The job had already ended, with the verdict ${result.verdict}.`;
    },
  });
}

function statusCard(job, visit) {
  const { result } = job;
  const status = result?.verdict ?? job.state;

  return h(
    "section",
    { key: "status", class: `card status ${toneOf(status)}`, "aria-label": "Status" },
    h("div", { class: "card-head" }, badge(status), !result && cancelButton(job, visit)),
    renderOutcome(job),
    facts([
      ["Owner", link("jobs", { owner: job.owner }, reveal(job.owner))],
      ["Created", time(job.created_at)],
      ["Caller's id", job.id && reveal(job.id)],
      ["Profile", job.profile],
      ["Environment", result?.environment],
      ["Image", result?.image && mono(result.image)],
      ["Attempts", result?.attempts > 1 && result.attempts],
      ["Isolation", result?.enforced?.isolation],
      ["Labels", labelLinks(job.labels)],
    ]),
  );
}

function commandCard({ command, summary, operation, result }) {
  if (!command) {
    return card(
      { title: "Command" },
      codeBlock(summary),
      !operation && h("p", { class: "note" }, "Only the start of its command has been kept."),
    );
  }

  const { env, files, ...rest } = command;
  return card(
    { title: "Command" },
    renderRequest(
      {
        ...rest,
        limits: {},
        variables: Object.keys(env).join(", "),
        files: files.map((file) => file.path),
      },
      { test_code: result?.test_line },
    ),
  );
}

// A limit of zero means none. What was used is unknown until the job ends.
function usageCard({ result, command }) {
  const limits = result?.limits ?? command?.limits ?? {};
  const usage = result?.usage ?? {};
  const mib = (value) => size(value * MIB);

  function measure(name, used, limit, format) {
    if (used === undefined) return [name, limit > 0 && `up to ${format(limit)}`];
    return [
      name,
      limit > 0 ? gauge(name, used, limit, `${format(used)} of ${format(limit)}`) : format(used),
    ];
  }
  return card(
    { title: "Usage and limits" },
    facts([
      measure("Wall time", usage.wall_ms, limits.wall_ms, duration),
      measure("Processor time", usage.cpu_ms, limits.cpu_ms, duration),
      measure("Memory", usage.memory_peak_mib, limits.memory_mib, mib),
      measure(
        "Output",
        result && result.stdout_size + result.stderr_size,
        limits.output_kib * 1024,
        size,
      ),
      measure("Queued for", usage.queue_ms, 0, duration),
      measure("Paused for", usage.paused_ms || undefined, 0, duration),
      measure("Disk", undefined, limits.disk_mib, mib),
      measure("Stack", undefined, limits.stack_mib, mib),
      measure("Processes and threads", undefined, limits.tasks, number),
      measure("Processors", undefined, limits.cpus, number),
    ]),
  );
}

// Of many cases, the failures are shown first.
function casesCard({ cases }, { state }) {
  const numbered = cases.map((stage, index) => ({ ...stage, number: index + 1 }));
  const isCut = cases.length > CASES_SHOWN && !state.showsAllCases;
  const passes = (stage) => stage.verdict === "ok";

  function showAll() {
    state.showsAllCases = true;
    redraw();
  }
  if (isCut) numbered.sort((left, right) => passes(left) - passes(right)).length = CASES_SHOWN;
  return card(
    { title: "Cases", aside: isCut && button(`Show all ${number(cases.length)}`, showAll) },
    table({
      label: "Cases",
      items: numbered,
      key: (stage) => stage.number,
      columns: [
        ["Case", (stage) => stage.number, "tight"],
        ["Verdict", (stage) => badge(stage.verdict), "tight"],
        ["Ending", endingOf, "tight"],
        ["Message", (stage) => stage.message && mono(reveal(stage.message)), "wide"],
        ["Time", (stage) => stage.usage && duration(stage.usage.wall_ms), "figure"],
        ["Memory", (stage) => stage.usage && size(stage.usage.memory_peak_mib * MIB), "figure"],
      ],
    }),
  );
}

function trailCard(trail, { id }) {
  if (!trail) return card({ title: "Audit trail" }, routeNote("The audit trail", "audit:read"));
  return card(
    { title: "Audit trail" },
    auditTable(trail.records, "Its records have expired.", { isOfOneJob: true }),
    trail.next_page_token &&
      h(
        "p",
        { class: "note" },
        "These are the latest records. ",
        mono(`sandgate audit --job ${id}`),
        " lists the rest.",
      ),
  );
}

export function render({ job, trail }, visit) {
  const { compiler, output } = visit.state;

  return [
    statusCard(job, visit),
    compiler && card({ title: "Compiler" }, compiler),
    job.result?.cases.length > 0 && casesCard(job.result, visit),
    job.result?.verdict !== "compile_error" && output?.render(),
    h("div", { class: "columns" }, commandCard(job), usageCard(job)),
    trailCard(trail, visit),
  ];
}
