// The operator's page. It makes ordinary calls, and whatever they answer is only ever set as text.
"use strict";

const REFRESH_MS = 2000;
const SAMPLE_SECONDS = 2;
const PLOT_SAMPLES_MIN = 15;
const ROWS_MAX = 30;
const OUTPUT_CHARACTERS_MAX = 200000;
const REQUEST_BYTES_MAX = 16 << 20;

const find = (selector) => document.querySelector(selector);
let token = sessionStorage.getItem("token");
let followed = null;
let reviewedId = null;
// Aborted at each sign-in and sign-out, so that no answer for one person is shown to the next.
let session = new AbortController();

async function call(method, request = {}, signal = session.signal) {
  const response = await fetch(`sandgate.v1.${method}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    body: JSON.stringify(request),
    signal,
  });
  const answer = await response.json();
  signal.throwIfAborted();
  if (!response.ok) {
    throw Object.assign(new Error(`${answer.message} ${answer.resolution}`), { status: response.status });
  }
  return answer;
}

// Strings among the children become text nodes.
function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function tell(error) {
  if (error?.name !== "AbortError") find("#notice").textContent = error?.message ?? "";
}

function button(label, action) {
  return element("button", { onclick: () => action().catch(tell) }, label);
}

function table(headings, rows) {
  if (rows.length === 0) return [element("p", { className: "quiet" }, "None.")];
  const row = (cell, values) => element("tr", {}, ...values.map((value) => element(cell, {}, value)));
  return [element("table", {}, row("th", headings), ...rows.map((values) => row("td", values)))];
}

function drawing(name, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

const rounded = (number) => Number(number.toPrecision(3)).toLocaleString();
const timeOf = (text) => new Date(text).toLocaleTimeString();

function plot(title, series) {
  const top = Math.max(1, ...Object.values(series).flat());
  const width = Math.max(PLOT_SAMPLES_MIN, Object.values(series)[0].length);
  const picture = drawing("svg", {
    viewBox: `0 -2 ${width - 1} 104`, preserveAspectRatio: "none", role: "img", "aria-label": title,
  });
  const legend = Object.entries(series).map(([name, values], index) => {
    const start = width - values.length;
    const points = values.map((value, at) => `${start + at},${100 - (100 * value) / top}`).join(" ");
    picture.append(drawing("polyline", { points, class: `series-${index}` }));
    return element("span", { className: `series-${index}` }, `${name} ${rounded(values.at(-1) ?? 0)}`);
  });
  return element("figure", {}, element("figcaption", {}, `${title}, 0 to ${rounded(top)}`), picture,
    element("figcaption", {}, ...legend));
}

async function follow(job) {
  followed?.abort();
  const { signal } = (followed = new AbortController());
  const [caption, output] = [find("#output p"), find("#output pre")];
  let progress = { attempt: 0 };
  let decoders = {};

  output.textContent = "";
  caption.textContent = job.job_id;
  while (!progress.result) {
    const { attempt, next } = progress;
    progress = await call("Jobs/Read", { job_id: job.job_id, attempt, offsets: next, wait_ms: 20000 }, signal);
    if (progress.attempt !== attempt) [output.textContent, decoders] = ["", {}];
    for (const chunk of progress.chunks.filter(({ stream }) => stream !== "fetched")) {
      const bytes = Uint8Array.from(atob(chunk.data), (character) => character.charCodeAt(0));
      const text = (decoders[chunk.stream] ??= new TextDecoder()).decode(bytes, { stream: true });
      output.textContent = (output.textContent + text).slice(-OUTPUT_CHARACTERS_MAX);
    }
    const isCut = output.textContent.length === OUTPUT_CHARACTERS_MAX;
    caption.textContent = `${job.job_id}: ${progress.result?.verdict ?? progress.state}` +
      (isCut ? "; only the end is shown" : "");
    output.scrollTop = output.scrollHeight;
  }
}

// Empty fields are left out, bytes are shown as text, and what cannot be seen is spelled out.
function describeRequest(job) {
  const isEmpty = (value) => !value || (typeof value === "object" && Object.keys(value).length === 0);
  function show(key, value) {
    if (Array.isArray(this) || this === job.env || this === job.labels) return value;
    if (isEmpty(value)) return undefined;
    return key.endsWith("_bytes") && typeof value === "string" ? atob(value) : value;
  }
  const spell = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(job, show, 2).replace(/[^\n -~]/g, spell);
}

async function review(approval) {
  const { job } = await call("Admin/GetApproval", { job_id: approval.job_id, max_bytes: REQUEST_BYTES_MAX });
  reviewedId = approval.job_id;
  find("#reason").value = "";
  find("#request h2").textContent = `What ${approval.requester} would run`;
  find("#request pre").textContent = describeRequest(job);
  find("#request").hidden = false;
}

function closeReview() {
  reviewedId = null;
  find("#request").hidden = true;
  find("#reason").value = find("#request h2").textContent = find("#request pre").textContent = "";
}

async function decide(method, fields) {
  const decidedId = reviewedId;
  await call(method, { job_id: decidedId, ...fields });
  if (reviewedId === decidedId) closeReview();
  tell(null);
  await refresh();
}

const panels = {
  async load() {
    const { store, brokers, samples } = await call("Admin/GetStatus");
    const column = (name, scale = 1) => samples.map((sample) => sample[name] * scale);
    const total = (name) => brokers.reduce((sum, broker) => sum + broker[name], 0);
    find("#summary").textContent = `${brokers[0].version} · ${store} · brokers ${brokers.length} · ` +
      `running ${total("running_jobs")} · waiting ${total("waiting_jobs")}`;
    return [
      plot("Jobs", { running: column("running_jobs"), waiting: column("waiting_jobs") }),
      plot("Jobs a second", { finished: column("finished_jobs", 1 / SAMPLE_SECONDS) }),
      plot("Mean milliseconds", { running: column("wall_ms"), waiting: column("queue_ms") }),
    ];
  },

  async approvals() {
    const { approvals } = await call("Admin/ListApprovals");
    return table(["Asked", "By", "Profile", "Command", ""], approvals.slice(0, ROWS_MAX).map((item) =>
      [timeOf(item.created_at), item.requester, item.profile, item.summary, button("Review", () => review(item))]));
  },

  async jobs() {
    const list = async (state) => (await call("Jobs/List", { all_owners: true, state, page_size: ROWS_MAX })).jobs;
    const [running, latest] = await Promise.all([list("running"), list("")]);
    const jobs = [...running, ...latest.filter((job) => !running.some((other) => other.job_id === job.job_id))];
    return table(["Created", "Owner", "State", "Command", ""], jobs.map((job) =>
      [timeOf(job.created_at), job.owner, job.result?.verdict ?? job.state, job.summary,
        button("Follow", () => follow(job))]));
  },

  async workers() {
    const { workers } = await call("Admin/ListWorkers");
    return table(["Host", "Environment", "State", "Slots in use", "Sandboxes"], workers.map((worker) =>
      [worker.name, worker.environment, worker.state, `${worker.busy_slots} of ${worker.slots}`,
        worker.running_sandboxes]));
  },

  async denials() {
    const { records } = await call("Admin/ListAudit", { outcome: "denied", page_size: ROWS_MAX });
    return table(["At", "Who", "Call", "Code", "Times"], records.map((record) =>
      [timeOf(record.at), record.principal || "unknown", record.method, record.code, record.count]));
  },
};

// A panel that the role may not see says so once, and is not asked for again.
const denied = new Set();

async function refreshPanel(name) {
  const content = find(`#${name} .content`);
  try {
    content.replaceChildren(...(await panels[name]()));
  } catch (error) {
    if (error.name === "AbortError") return;
    if (error.status === 401) return signIn(null, error);
    if (error.status === 403) denied.add(name);
    content.replaceChildren(element("p", { className: "quiet" }, error.message));
  }
}

async function refresh() {
  if (token) await Promise.all(Object.keys(panels).filter((name) => !denied.has(name)).map(refreshPanel));
}

function signIn(given, error = null) {
  token = given;
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  followed?.abort();
  session.abort();
  session = new AbortController();
  denied.clear();
  tell(error);
  find("#token").value = find("#output pre").textContent = find("#summary").textContent = "";
  find("#output p").textContent = "Choose a job to follow it.";
  for (const name of Object.keys(panels)) find(`#${name} .content`).replaceChildren();
  closeReview();
  find("#sign-in").hidden = Boolean(token);
  find("main").hidden = find("#sign-out").hidden = !token;
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

find("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(find("#token").value.trim());
  refresh();
};
find("#sign-out").onclick = () => signIn(null);
find("#grant").onclick = () => decide("Admin/GrantApproval").catch(tell);
find("#reject").onclick = () => decide("Admin/RejectApproval", { reason: find("#reason").value }).catch(tell);
signIn(token);
keepRefreshing();
