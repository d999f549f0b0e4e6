// A session lasts from signing in to signing out. It knows the caller's rights, and whether the
// broker still answers.
//
// The page asks the gate which rights it has, and makes no call that would be refused. So an open
// tab adds no denials to the audit record, and notices a right that is granted later.
import { call, CallError } from "./calls.js";

const OVERDUE_MS = 3000;
const ROUTES = [
  "approvals:decide",
  "audit:read",
  "images:control_any",
  "images:read_any",
  "jobs:control_any",
  "jobs:read_any",
  "sandboxes:control_any",
  "sandboxes:read_any",
  "status:read",
  "workers:drain",
];

// This stands among the routes for the right to one's own jobs, sandboxes and images.
export const SANDBOX = "sandbox";

// A header cannot carry other characters, so the broker is not asked about such a token.
const TOKEN_PATTERN = /^[!-~]+$/;
const MALFORMED_TOKEN = {
  message: "That token is unknown, expired or revoked.",
  resolution: "Paste it alone, with no quotes or spaces.",
};

export class Session {
  principal = null;
  rights = new Set();
  approvals = null; // The first page of those that wait, if the caller may decide them.
  approvalsAskedAt = null;
  answeredAt = new Date();

  #token;
  #onRejected;
  #ending = new AbortController();
  #askedAt = null; // When the refresh that is under way began.
  #hasFailed = false;

  constructor(token, onRejected) {
    this.#token = token;
    this.#onRejected = onRejected;
  }

  // `onRejected` is called if the token stops being valid.
  static async open(token, onRejected) {
    if (!TOKEN_PATTERN.test(token)) throw new CallError(401, MALFORMED_TOKEN);

    const session = new Session(token, onRejected);
    session.principal = await session.call("Authz/WhoAmI");
    await session.#load();
    return session;
  }

  get signal() {
    return this.#ending.signal;
  }

  get isStale() {
    return this.#hasFailed || (this.#askedAt !== null && Date.now() - this.#askedAt > OVERDUE_MS);
  }

  end() {
    this.#ending.abort();
  }

  async call(method, request = {}, signal = this.signal) {
    try {
      return await call(this.#token, method, request, signal);
    } catch (error) {
      if (error.status === 401) this.#onRejected(error);
      throw error;
    }
  }

  // Whether the caller may act on something of that owner's, by its own right or by the route.
  mayControl(owner, route) {
    return (owner === this.principal.name && this.rights.has(SANDBOX)) || this.rights.has(route);
  }

  // Returns whether the caller's rights have changed.
  async refresh() {
    const before = [...this.rights].join();

    if (this.#askedAt !== null) return false;
    this.#askedAt = Date.now();
    try {
      await this.#load();
      this.answeredAt = new Date();
      this.#hasFailed = false;
    } catch {
      this.#hasFailed = true;
    }
    this.#askedAt = null;
    return [...this.rights].join() !== before;
  }

  async #load() {
    const askedAt = new Date();
    const [routes, sandbox] = await Promise.all([
      this.call("Authz/Filter", { resource: "route", candidates: ROUTES }),
      this.#maySandbox(),
    ]);

    this.rights = new Set(sandbox ? [...routes.allowed, SANDBOX] : routes.allowed);
    this.approvals = this.rights.has("approvals:decide") ? await this.#listApprovals() : null;
    this.approvalsAskedAt = askedAt;
  }

  // While the store is down, the views that do not need it must still work.
  async #listApprovals() {
    try {
      return await this.call("Admin/ListApprovals");
    } catch (error) {
      if (error.code !== "store.unavailable") throw error;
      return null;
    }
  }

  // An external provider decides this right, and never a route. While it is down, the rest of the
  // page must still work.
  async #maySandbox() {
    try {
      const answer = await this.call("Authz/Filter", { resource: SANDBOX, candidates: ["*"] });

      return answer.allowed.length > 0;
    } catch (error) {
      if (error.code !== "authz.provider_unavailable") throw error;
      return this.rights.has(SANDBOX);
    }
  }
}
