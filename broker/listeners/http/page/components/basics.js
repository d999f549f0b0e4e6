// The small parts that every view is made of.
import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { distance, localTime, words } from "../lib/format.js";

const TONES = {
  good: ["ok", "allowed", "ready", "granted"],
  busy: ["running"],
  waiting: ["queued", "awaiting_approval", "draining", "paused", "pending"],
  plain: ["cancelled", "stopped", "finished"],
};

export const link = (path, query, ...text) => h("a", { href: addressOf(path, query) }, text);
export const quiet = (...text) => h("span", { class: "quiet" }, text);
export const mono = (...text) => h("code", {}, text);
export const detail = (...text) => h("div", { class: "detail" }, text);
export const jobLink = (id) => link(`jobs/${encodeURIComponent(id)}`, {}, mono(id));

export function button(label, onclick, attributes = {}) {
  return h("button", { key: label, type: "button", onclick, ...attributes }, label);
}

export function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "bad";
}

export const badge = (state) => h("span", { class: `badge ${toneOf(state)}` }, words(state));

export const time = (value) => h("time", { datetime: value }, localTime(value));
export const age = (value) =>
  h("time", { datetime: value, title: localTime(value) }, distance(value));

export function notice(tone, ...content) {
  return h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" && "alert" },
    h("p", {}, content),
  );
}

// Says that a part of a view is missing for want of a route.
export function routeNote(what, route) {
  return h("p", { key: route, class: "note" }, `${what} needs the route `, mono(route), ".");
}

// `aside` stands beside the heading.
export function card({ title, aside }, ...content) {
  return h(
    "section",
    { key: title, class: "card", "aria-label": title },
    h("div", { class: "card-head" }, h("h2", {}, title), aside),
    content,
  );
}

// Takes pairs of a name and a value, and leaves out those with no value.
export function facts(pairs) {
  return h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

// Shows `text`, with a bar for how much of the limit is used. With no limit, there is no bar.
export function gauge(label, used, limit, text) {
  return h(
    "div",
    { class: "gauge" },
    h("span", {}, text),
    limit !== undefined &&
      h("meter", { "aria-label": label, value: used, max: limit, high: limit * 0.9, optimum: 0 }),
  );
}
