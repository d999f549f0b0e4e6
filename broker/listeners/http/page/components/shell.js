// What surrounds every view: the navigation, who is signed in, and notices of what is wrong.
import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { localTime } from "../lib/format.js";
import { button, mono, notice } from "./basics.js";

const icon = (path) =>
  h("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: path }));

export const brand = () =>
  h(
    "span",
    { class: "brand" },
    icon("M3 17V9a7 7 0 0 1 14 0v8M8 17V9M12 17V9M2 17h16"),
    "Sandgate",
  );

function waitingCount({ approvals }) {
  return (
    approvals?.approvals.length > 0 &&
    h("span", { class: "count" }, approvals.approvals.length, approvals.next_page_token && "+")
  );
}

function navigation(session, visit, sections) {
  return h(
    "nav",
    { "aria-label": "Sections" },
    sections.map(({ path, list, item, outline }) =>
      h(
        "a",
        {
          key: path,
          href: addressOf(path),
          "aria-current": [list, item].includes(visit.view) && "page",
        },
        icon(outline),
        list.title,
        path === "approvals" && waitingCount(session),
      ),
    ),
  );
}

function content(visit) {
  const { view, data, error, session } = visit;

  if (!visit.isPermitted) {
    return notice(
      "plain",
      `Your role (${session.principal.role}) lacks the route `,
      mono(view.route),
      ". This view will appear once an administrator grants it.",
    );
  }
  return [
    view.controls?.(visit),
    error && (error.status !== 0 || data === null) && notice("bad", error.message),
    data !== null && view.render(data, visit),
    data === null && error === null && h("p", { class: "empty loading" }, "Loading…"),
  ];
}

function staleness(session, visit) {
  const since = visit.isStale ? visit.loadedAt : session.answeredAt;
  const text = `These figures are old: they are from ${localTime(since)}. The page keeps trying.`;
  const cause = h(
    "strong",
    {},
    session.isStale ? "The broker is not answering. " : "This view cannot be refreshed. ",
  );

  return h(
    "div",
    { class: "staleness", role: "alert" },
    (session.isStale || visit.isStale) && h("p", {}, cause, text),
  );
}

// The address's fragment chooses the view, so this cannot be an ordinary link to the heading.
const skipButton = () =>
  button("Skip to the content", () => document.querySelector("h1").focus(), { class: "skip" });

function account({ name, role }, signOut) {
  const who = h("span", {}, h("strong", {}, name), h("small", {}, role));

  return h(
    "div",
    { class: "account" },
    who,
    button("Sign out", () => signOut()),
  );
}

export function renderShell({ session, visit, sections, signOut }) {
  const bar = [
    skipButton(),
    brand(),
    navigation(session, visit, sections),
    account(session.principal, signOut),
  ];
  const heading = h("h1", { tabindex: -1 }, visit.title);
  const main = h("main", { key: visit.title }, staleness(session, visit), heading, content(visit));

  return h("div", { class: "shell" }, h("header", {}, bar), main);
}
