// A table of the gate's decisions.
import { number } from "../lib/format.js";
import { badge, detail, jobLink, mono, quiet, time } from "./basics.js";
import { reveal, summary } from "./code.js";
import { table } from "./table.js";

function caller({ principal, role, user, user_role: userRole, channel }) {
  if (!principal) return quiet("not identified");
  return [
    reveal(user ? `${principal}/${user}` : principal),
    detail(
      `role ${role}`,
      user && `, user's role ${userRole || "none"}`,
      channel && [", in ", reveal(channel)],
    ),
  ];
}

function asked(record, isOfOneJob) {
  const repeatsCommand = isOfOneJob && record.method !== "network";

  return [
    record.method,
    record.summary && !repeatsCommand && detail(summary(record.summary)),
    record.job_id && !isOfOneJob && detail(jobLink(record.job_id)),
  ];
}

function why(record) {
  return [
    reveal(record.reason),
    detail("rule ", mono(record.rule)),
    record.code && detail("code ", mono(record.code)),
  ];
}

export function auditTable(records, empty, { isOfOneJob = false } = {}) {
  return table({
    label: "Decisions",
    items: records,
    empty,
    key: ({ at, principal, method, summary }) => `${at} ${principal} ${method} ${summary}`,
    columns: [
      [
        "Time",
        ({ at, count }) => [time(at), count > 1 && detail(`${number(count)} times`)],
        "tight",
      ],
      ["Caller", caller, "name"],
      isOfOneJob && ["Outcome", (record) => badge(record.outcome), "tight"],
      ["Asked", (record) => asked(record, isOfOneJob), "half"],
      ["Why", why, "half"],
    ],
  });
}
