// Says in words where a job stands, or why it ended as it did.
import { link, mono } from "../components/basics.js";
import { reveal } from "../components/code.js";
import { h } from "../lib/dom.js";
import { duration, MIB, number, plural, size } from "../lib/format.js";
import { Terminal } from "../output/terminal.js";

const SIGNALS = [
  "",
  "HUP",
  "INT",
  "QUIT",
  "ILL",
  "TRAP",
  "ABRT",
  "BUS",
  "FPE",
  "KILL",
  "USR1",
  "SEGV",
  "USR2",
  "PIPE",
  "ALRM",
  "TERM",
];

// Each verdict's entry names the limit, and gives its value in words.
const LIMITS = {
  wall_limit: ["wall time", (limits) => duration(limits.wall_ms)],
  cpu_limit: ["processor time", (limits) => duration(limits.cpu_ms)],
  memory_limit: ["memory", (limits) => size(limits.memory_mib * MIB)],
  task_limit: ["processes and threads", (limits) => number(limits.tasks)],
  disk_limit: ["disk space", (limits) => size(limits.disk_mib * MIB)],
  output_limit: ["output", (limits) => size(limits.output_kib * 1024)],
};

// Returns "" unless the program or stage ended by itself.
export function endingOf({ exit_code: code, signal }) {
  if (signal !== undefined)
    return `signal ${signal}${SIGNALS[signal] ? ` (SIG${SIGNALS[signal]})` : ""}`;
  return code !== undefined ? `exit code ${code}` : "";
}

function sentenceOf(result) {
  const { verdict, limits, compile, error } = result;

  if (error) return `${error.message} ${error.resolution}`;
  if (verdict === "cancelled") return "A caller cancelled it.";
  if (verdict === "wrong_answer") return "Its answer was wrong.";
  if (verdict === "compile_error") {
    return `It did not compile: the compiler ended with ${
      endingOf(compile ?? result) || `the verdict ${compile?.verdict}`
    }.`;
  }
  if (verdict in LIMITS) {
    const [name, valueOf] = LIMITS[verdict];

    return `It passed its limit on ${name}${limits ? `, which is ${valueOf(limits)}` : ""}.`;
  }
  return endingOf(result) ? `It ended with ${endingOf(result)}.` : "It has ended.";
}

function progressOf({ job_id: id, state, worker_id: worker }) {
  if (state === "running")
    return worker ? ["It is running on the worker ", mono(worker), "."] : "It is running.";
  if (state === "queued") return "It is waiting for a worker.";
  return ["It is waiting for ", link(`approvals/${id}`, {}, "approval"), "."];
}

function refusedHosts({ network_denied: denials }) {
  return (
    denials.length > 0 &&
    h(
      "p",
      {},
      "The network refused it ",
      denials.map(({ host, port, count }, index) => [
        index > 0 && ", ",
        mono(reveal(`${host}:${port}`)),
        ` (${plural(count, "time")})`,
      ]),
      ".",
    )
  );
}

export function renderOutcome(job) {
  const { result } = job;

  if (!result) return h("p", {}, progressOf(job));
  return [
    h(
      "p",
      {},
      reveal(sentenceOf(result)),
      result.error && [" ", mono(result.error.code)],
      result.total > 0 && ` It passed ${number(result.passed)} of ${plural(result.total, "case")}.`,
      result.test_line > 0 && ` Line ${result.test_line} of its hidden tests failed.`,
    ),
    result.message && h("pre", { class: "code" }, reveal(result.message)),
    refusedHosts(result),
  ];
}

// Returns an element with what the compiler printed, or null if it printed nothing.
export function compilerScreen(stage) {
  if (!stage?.stdout && !stage?.stderr) return null;

  const screen = Object.assign(document.createElement("div"), {
    className: "screen",
    tabIndex: 0,
    role: "log",
    ariaLabel: "The compiler's output",
  });
  const terminal = new Terminal(screen);
  for (const stream of ["stdout", "stderr"])
    terminal.write(stream, new TextEncoder().encode(stage[stream]));
  if (stage.truncated) terminal.note("The rest was not kept.");
  return screen;
}
