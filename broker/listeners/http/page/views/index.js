// Lists the page's sections. Each has a view of its list, perhaps a view of one item, and the
// outline of its icon.
import { isPermitted } from "../lib/visit.js";
import * as approval from "./approval.js";
import * as approvals from "./approvals.js";
import * as denials from "./denials.js";
import * as images from "./images.js";
import * as job from "./job.js";
import * as jobs from "./jobs.js";
import * as overview from "./overview.js";
import * as sandboxes from "./sandboxes.js";
import * as usage from "./usage.js";
import * as workers from "./workers.js";

export const sections = [
  { path: "overview", list: overview, outline: "M2 11h4l2-7 4 12 2-5h4" },
  { path: "jobs", list: jobs, item: job, outline: "M3 5l5 5-5 5M10 15h7" },
  { path: "approvals", list: approvals, item: approval, outline: "M3 11l5 5 9-12" },
  { path: "denials", list: denials, outline: "M5 5a7 7 0 0 0 10 10A7 7 0 0 0 5 5l10 10" },
  { path: "sandboxes", list: sandboxes, outline: "M3 6l7-4 7 4v8l-7 4-7-4zl7 4 7-4M10 10v8" },
  { path: "images", list: images, outline: "M2 7l8-4 8 4-8 4zM2 12l8 4 8-4" },
  { path: "workers", list: workers, outline: "M3 3h14v6H3zM3 11h14v6H3zM6 6h1M6 14h1" },
  { path: "usage", list: usage, outline: "M4 17v-6M10 17V3M16 17V8" },
];

// With no section in the address, this is the first one that the caller may see.
export function chooseView({ section, id }, rights) {
  const chosen =
    sections.find(({ path }) => path === section) ??
    sections.find(({ list }) => isPermitted(list, rights)) ??
    sections[0];

  return (id && chosen.item) || chosen.list;
}
