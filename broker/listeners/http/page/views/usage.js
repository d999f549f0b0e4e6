// What each caller is using, against its quota. The broker gives only the present figures, so the
// plots begin when this view is opened.
import { card, detail, gauge, link } from "../components/basics.js";
import { reveal } from "../components/code.js";
import { plot } from "../components/plot.js";
import { pager, table } from "../components/table.js";
import { h } from "../lib/dom.js";
import { number, size } from "../lib/format.js";
import { listAllImages, ownerOf } from "./images.js";

const SAMPLES_KEPT = 150;
const CALLERS_PLOTTED = 4;
const QUOTAS = [
  ["running", "Running"],
  ["queued", "Queued"],
  ["per_minute", "Started in a minute"],
  ["sandboxes", "Sandboxes"],
];

export const title = "Usage";
export const route = "jobs:read_any";

export async function load(visit) {
  const page = await visit.call("Admin/ListUsage", { page_token: visit.query.page });
  const images = visit.has("images:read_any") && Map.groupBy(await listAllImages(visit), ownerOf);
  const sample = new Map(page.callers.map((caller) => [caller.owner, caller]));

  return {
    items: page.callers,
    next: page.next_page_token,
    images,
    samples: [...(visit.data?.samples ?? []), sample].slice(-SAMPLES_KEPT),
  };
}

// The callers who are nearest to a quota come first, and then the busiest of those who have none.
function busiest(callers) {
  const most = (caller, measure) => Math.max(...QUOTAS.map(([key]) => measure(caller[key])));
  const pressure = (caller) => most(caller, ({ used, limit }) => (limit ? used / limit : 0));
  const amount = (caller) => most(caller, ({ used }) => used);

  return callers
    .toSorted((left, right) => pressure(right) - pressure(left) || amount(right) - amount(left))
    .slice(0, CALLERS_PLOTTED)
    .sort((left, right) => left.owner.localeCompare(right.owner));
}

function plots(caller, samples) {
  const history = (key) => samples.map((sample) => sample.get(caller.owner)?.[key].used ?? 0);

  return card(
    { title: `Usage of ${caller.owner}` },
    h(
      "div",
      { class: "plots" },
      QUOTAS.map(([key, name]) => plot(name, [["now", history(key)]], caller[key].limit)),
    ),
  );
}

function use(name, { used, limit }) {
  return gauge(
    name,
    used,
    limit,
    limit === undefined ? `${number(used)}, no quota` : `${number(used)} of ${number(limit)}`,
  );
}

function imageColumns(images) {
  const own = (caller) => images.get(caller.owner) ?? [];

  function count(caller) {
    return (
      caller.images_max > 0 && use("Images", { used: own(caller).length, limit: caller.images_max })
    );
  }

  function storage(caller) {
    const used = own(caller).reduce((sum, image) => sum + Number(image.size), 0);
    const limit = Number(caller.image_bytes_max);

    return limit > 0 && gauge("Image storage", used, limit, `${size(used)} of ${size(limit)}`);
  }
  return [
    ["Images", count],
    ["Image storage", storage],
  ];
}

function description({ owner, role, user_role: userRole }) {
  return [
    link("jobs", { owner }, reveal(owner)),
    detail(`role ${role}`, userRole && `, user's role ${userRole}`),
  ];
}

export function render(found, visit) {
  return [
    h(
      "div",
      { class: "card" },
      table({
        label: "Usage",
        items: found.items,
        key: (caller) => caller.owner,
        empty: "Nobody has a job or a sandbox, or has started a job in the last minute.",
        columns: [
          ["Caller", description, "lead name"],
          ...QUOTAS.map(([key, name]) => [name, (caller) => use(name, caller[key])]),
          ...(found.images ? imageColumns(found.images) : []),
        ],
      }),
      pager("usage", visit, found, "caller"),
    ),
    busiest(found.items).map((caller) => plots(caller, found.samples)),
  ];
}
