// Asks before an action that cannot be undone, and shows how each action ended.
import { h, redraw } from "../lib/dom.js";
import { button } from "./basics.js";

const OUTCOMES_MAX = 3;
const SUCCESS_SHOWN_MS = 10000;

let question = null;
let outcomes = [];
let outcomeCount = 0;

const dialog = () => document.querySelector("dialog");

function dismiss(outcome) {
  outcomes = outcomes.filter((other) => other !== outcome);
  redraw();
}

// A failure stays until it is dismissed.
export function announce(tone, text) {
  const outcome = { key: ++outcomeCount, tone, text };

  outcomes = [...outcomes, outcome].slice(-OUTCOMES_MAX);
  if (tone === "good") setTimeout(() => dismiss(outcome), SUCCESS_SHOWN_MS);
  redraw();
}

// The call belongs to the session, so its outcome is shown even if the view has been left.
async function perform(visit, { verb, subject, method, request, done }) {
  try {
    announce("good", done(await visit.session.call(method, request)));
  } catch (error) {
    if (!visit.session.signal.aborted)
      announce("bad", `Could not ${verb.toLowerCase()} ${subject}. ${error.message}`);
  }
  visit.refresh();
}

// Makes a button that asks "VERB SUBJECT?", says the `consequence`, and then makes the call. `done`
// turns its answer into a sentence.
export function actionButton(visit, action) {
  function ask() {
    question = { visit, action };
    redraw();
    dialog().showModal();
  }
  return button(action.verb, ask, { "aria-label": `${action.verb} ${action.subject}` });
}

function renderQuestion({ visit, action }) {
  function confirm() {
    dialog().close();
    perform(visit, action);
  }
  return [
    h("h2", { id: "question" }, `${action.verb} ${action.subject}?`),
    h("p", {}, action.consequence),
    h(
      "div",
      { class: "buttons" },
      button("Go back", () => dialog().close()),
      button(`Yes, ${action.verb.toLowerCase()}`, confirm, { class: "danger" }),
    ),
  ];
}

export function renderActions() {
  return [
    h("dialog", { "aria-labelledby": "question" }, question && renderQuestion(question)),
    h(
      "div",
      { class: "outcomes", role: "status" },
      outcomes.map((outcome) =>
        h(
          "div",
          { key: outcome.key, class: `notice ${outcome.tone}` },
          h("p", {}, outcome.text),
          button("Dismiss", () => dismiss(outcome)),
        ),
      ),
    ),
  ];
}

export function clearActions() {
  question = null;
  outcomes = [];
}
