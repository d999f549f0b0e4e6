// All that one waiting job would run, and the decision on it.
//
// The buttons belong to the visit of this job's address, and exist only once its request has
// loaded. So they can never decide another job.
import { announce } from "../components/actions.js";
import { button, card, facts, jobLink, link, mono, notice, time } from "../components/basics.js";
import { reveal } from "../components/code.js";
import { renderRequest } from "../components/request.js";
import { h, redraw } from "../lib/dom.js";
import { distance, MIB } from "../lib/format.js";

const REQUEST_BYTES_MAX = 128 * MIB;

export const title = ({ id }) => `Review ${id}`;
export const route = "approvals:decide";

export const controls = () => h("p", { class: "back" }, link("approvals", {}, "All approvals"));

// For a call such as WriteFile, the broker puts the call's name and request in the job's `stdin`.
// A job that runs a program or copies files has its caller's text there, which is left as it is.
function requestOf({ stdin, ...job }) {
  const [, call, fields] = /^((?:Sandboxes|ContainerImages)\/\w+) (\{.*)$/s.exec(stdin) ?? [];
  const parts = [job.argv, job.shell, job.language, job.files, job.fetch, job.fetch_bytes];

  if (!call || job.image_command || parts.some((part) => part.length > 0)) return { ...job, stdin };
  return { call, request: JSON.parse(fields), ...job };
}

// The request cannot change, so it is loaded and described only once.
export async function load(visit) {
  if (visit.data !== null) return visit.data;

  const approval = await visit.call("Admin/GetApproval", {
    job_id: visit.id,
    max_bytes: REQUEST_BYTES_MAX,
  });
  return {
    approval,
    request: approval.job && renderRequest(requestOf(approval.job)),
    loadedAt: new Date(),
  };
}

// With the key, a decision whose answer was lost can be repeated, and is not taken for a second.
async function decide(visit, verb, method, fields) {
  const { state, session, id } = visit;

  if (state.isDeciding) return;
  state.isDeciding = true;
  state.key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    const decided = await session.call(method, {
      job_id: id,
      idempotency_key: state.key,
      ...fields,
    });

    state.outcome = {
      tone: "good",
      text: `The request of ${decided.requester} was ${decided.state}.`,
    };
    state.isClosed = true;
  } catch (error) {
    state.outcome = {
      tone: "bad",
      text: `Your attempt to ${verb} it had no effect. ${error.message}`,
    };
    if (error.status === 0) state.outcome.text = `${error.message} Try again to learn the outcome.`;
    state.isClosed = !error.retryable;
  }
  state.isDeciding = false;
  if (session.signal.aborted) return;
  if (visit.signal.aborted) announce(state.outcome.tone, `${id}: ${state.outcome.text}`);
  redraw();
  if (!visit.signal.aborted) document.querySelector(".decision").focus();
}

// The session lists the waiting jobs at each refresh. Only a whole list can show that one has gone.
function hasGone({ session, id }, loadedAt) {
  const { approvals, approvalsAskedAt } = session;

  return (
    approvals !== null &&
    approvalsAskedAt > loadedAt &&
    !approvals.next_page_token &&
    !approvals.approvals.some((item) => item.job_id === id)
  );
}

function buttons(visit) {
  const reject = () =>
    decide(visit, "reject", "Admin/RejectApproval", {
      reason: document.querySelector("#reason").value,
    });

  return h(
    "div",
    { class: "buttons" },
    h(
      "div",
      { class: "field" },
      h("label", { for: "reason" }, "Reason, if you reject it"),
      h("input", { id: "reason", autocomplete: "off" }),
    ),
    button("Reject", reject, { class: "danger" }),
    button("Grant", () => decide(visit, "grant", "Admin/GrantApproval"), { class: "primary" }),
  );
}

function nextLink({ session, id }) {
  const next = session.approvals?.approvals.find((item) => item.job_id !== id);

  return next && h("p", {}, link(`approvals/${next.job_id}`, {}, "Review the next request"));
}

function decision(visit, loadedAt) {
  const { outcome, isClosed, isDeciding } = visit.state;
  const isGone = !outcome && !isDeciding && hasGone(visit, loadedAt);

  return h(
    "section",
    { class: "card decision", "aria-label": "Decision", tabindex: -1 },
    outcome && notice(outcome.tone, outcome.text),
    isGone &&
      notice("waiting", "It is no longer waiting. It was decided or cancelled, or has expired."),
    isClosed || isGone ? nextLink(visit) : buttons(visit),
  );
}

export function render({ approval, request, loadedAt }, visit) {
  const { job_id: id, expires_at: expiry } = approval;

  if (!request) return notice("bad", "The job has ended, and its request is gone.");
  return [
    h(
      "div",
      { class: "card" },
      facts([
        ["Requester", reveal(approval.requester)],
        ["Profile", approval.profile],
        ["Job", visit.has("jobs:read_any") ? jobLink(id) : mono(id)],
        ["Asked", time(approval.created_at)],
        ["Expires", [time(expiry), new Date(expiry) > Date.now() && ` (in ${distance(expiry)})`]],
      ]),
    ),
    card({ title: "What it would run" }, request),
    decision(visit, loadedAt),
  ];
}
