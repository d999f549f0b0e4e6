// Plots figures over the last few minutes.
import { h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";

export const SAMPLE_MS = 2000;
const SAMPLES_MIN = 16;
const HEIGHT = 100;

// Returns the smallest of 2, 4, 6, 8, 10, 20 and so on that is at least the value.
function roundUp(value) {
  const power = 10 ** (Math.ceil(Math.log10(Math.max(value, 2))) - 1);

  return [2, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

const ticks = (top) => [top, top / 2, 0];

function curve(values, width, top, index) {
  const start = width - values.length + 1;
  const points = values.map((value, at) => `${start + at},${HEIGHT * (1 - value / top)}`).join(" ");

  return h(
    "g",
    { class: `series-${index}` },
    h("polygon", { points: `${start},${HEIGHT} ${points} ${width},${HEIGHT}` }),
    h("polyline", { points }),
  );
}

function picture(title, samples, { width, top, limit }) {
  const label = `${title}, at most ${number(Math.max(0, ...samples.flat()))}`;

  function level(kind, value) {
    const y = HEIGHT * (1 - value / top);

    return h("line", { class: kind, x1: 0, x2: width, y1: y, y2: y });
  }
  return h(
    "svg",
    {
      viewBox: `0 0 ${width} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    ticks(top).map((value) => level("grid", value)),
    limit !== undefined && level("limit", limit),
    samples.map((values, index) => curve(values, width, top, index)),
  );
}

// Each of the series is a name and its samples, oldest first. `limit` is drawn as a dashed line.
export function plot(title, series, limit) {
  const samples = series.map(([, values]) => values);
  const top = roundUp(Math.max(limit ?? 0, ...samples.flat()));
  const width = Math.max(SAMPLES_MIN, ...samples.map((values) => values.length)) - 1;
  const legend = series.map(([name, values], index) =>
    h("span", { class: `legend series-${index}` }, `${name} ${number(values.at(-1) ?? 0)}`),
  );
  const tickLabels = ticks(top).map((value) => h("span", {}, number(value)));
  const start = `${duration(width * SAMPLE_MS)} ago`;

  if (limit !== undefined)
    legend.push(h("span", { class: "legend limit" }, `quota ${number(limit)}`));
  return h(
    "figure",
    { key: title, class: "plot" },
    h("figcaption", {}, h("strong", {}, title), legend),
    h("div", { class: "y-axis" }, tickLabels),
    picture(title, samples, { width, top, limit }),
    h("div", { class: "x-axis" }, h("span", {}, start), h("span", {}, "now")),
  );
}
