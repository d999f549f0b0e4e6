// A visit is one view at one address, with what has been loaded for it.
//
// A view is a module with these exports:
//
//     title            its name, or a function of the visit that gives it
//     route            the route that it needs
//     showsOwn         whether it shows the caller's own things without that route; optional
//     controls(visit)  what stands above its content even while that loads; optional
//     load(visit)      makes its calls, and returns its data
//     render(data, visit)
import { CallError } from "./calls.js";
import { SANDBOX } from "./session.js";

// A search that took many calls is repeated less often, so that it does not keep the store busy.
const PAUSE_FOR_EACH_CALL_MS = 400;
const OVERDUE_MS = 15000;

export function isPermitted(view, rights) {
  return rights.has(view.route) || (Boolean(view.showsOwn) && rights.has(SANDBOX));
}

export class Visit {
  data = null;
  loadedAt = null;
  error = null; // Why the latest load failed.
  state = {}; // Belongs to the view.

  #draw;
  #ending = new AbortController();
  #loadCount = 0;
  #dueAt = 0;
  #askedAt = null; // When the load that is under way began.

  constructor(session, view, { id, query }, draw) {
    Object.assign(this, { session, view, id, query });
    this.signal = AbortSignal.any([session.signal, this.#ending.signal]);
    this.#draw = draw;
  }

  get title() {
    return typeof this.view.title === "function" ? this.view.title(this) : this.view.title;
  }

  get isPermitted() {
    return isPermitted(this.view, this.session.rights);
  }

  // The broker may answer other calls while these fail or hang, as when its store is down.
  get isStale() {
    const isOverdue = this.#askedAt !== null && Date.now() - this.#askedAt > OVERDUE_MS;

    return this.data !== null && (this.error !== null || isOverdue);
  }

  has(right) {
    return this.session.rights.has(right);
  }

  call(method, request = {}) {
    return this.session.call(method, request, this.signal);
  }

  end() {
    this.#ending.abort();
  }

  refreshIfDue() {
    if (Date.now() >= this.#dueAt) this.refresh();
  }

  // If loads overlap, only the one that began last counts.
  async refresh() {
    if (!this.isPermitted) return;

    const number = ++this.#loadCount;
    this.#dueAt = Infinity;
    this.#askedAt = Date.now();
    const outcome = await this.#load();
    if (this.signal.aborted || number !== this.#loadCount) return;

    Object.assign(this, outcome);
    this.#askedAt = null;
    if (this.error === null || this.error.retryable)
      this.#dueAt = Date.now() + ((this.data?.callCount ?? 1) - 1) * PAUSE_FOR_EACH_CALL_MS;
    this.#draw();
  }

  // After a passing failure, the earlier data stays in view.
  async #load() {
    try {
      return { data: await this.view.load(this), error: null, loadedAt: new Date() };
    } catch (error) {
      if (!(error instanceof CallError) && !this.signal.aborted) throw error;
      return { data: error.retryable ? this.data : null, error };
    }
  }
}
