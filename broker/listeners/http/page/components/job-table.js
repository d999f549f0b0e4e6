// A table of jobs.
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { writeLabel } from "../lib/labels.js";
import { badge, detail, jobLink, link, quiet, time } from "./basics.js";
import { reveal, summary } from "./code.js";
import { table } from "./table.js";

// Each label links to the jobs that have it.
export function labelLinks(labels) {
  const pairs = Object.entries(labels).sort();

  return (
    pairs.length > 0 &&
    h(
      "div",
      { class: "labels" },
      pairs.map((pair) => link("jobs", { label: writeLabel(...pair) }, reveal(pair.join("=")))),
    )
  );
}

function status({ state, result }) {
  return [
    badge(result?.verdict ?? state),
    result?.exit_code > 0 && [" ", quiet(`exit\u00a0${result.exit_code}`)],
  ];
}

export function jobTable(jobs, empty) {
  return table({
    label: "Jobs",
    items: jobs,
    key: (job) => job.job_id,
    empty,
    columns: [
      ["Job", (job) => [jobLink(job.job_id), job.id && detail(reveal(job.id))], "lead id"],
      ["Status", status, "tight"],
      ["Owner", (job) => link("jobs", { owner: job.owner }, reveal(job.owner)), "name"],
      ["Command", (job) => [summary(job.summary), labelLinks(job.labels)], "wide"],
      ["Created", (job) => time(job.created_at), "tight"],
      [
        "Ran for",
        ({ result }) => result?.usage?.wall_ms > 0 && duration(result.usage.wall_ms),
        "figure",
      ],
    ],
  });
}
