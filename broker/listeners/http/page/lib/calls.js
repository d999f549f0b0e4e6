// Makes the broker's ordinary calls, as JSON over HTTP.

const TIMEOUT_MS = 30000;
const CALLS_IN_A_SEARCH = 500;

// `status` is the HTTP status, or 0 if there was no answer.
export class CallError extends Error {
  constructor(status, { message, resolution = "", code = "", retryable = false }) {
    super(`${message} ${resolution}`.trim());
    Object.assign(this, { status, code, retryable });
  }
}

const NO_ANSWER = { message: "The broker did not answer.", retryable: true };

async function exchange(token, method, request, signal) {
  try {
    const response = await fetch(`sandgate.v1.${method}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(request),
      signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });

    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: NO_ANSWER };
  }
}

// Once the signal is aborted, no answer is returned, so none is shown in the wrong view or to the
// next person who signs in.
export async function call(token, method, request, signal) {
  const { status, body } = await exchange(token, method, request, signal);

  signal.throwIfAborted();
  if (status !== 200) throw new CallError(status, body);
  return body;
}

// Follows a listing until it has `count` items, or ends. One page of a search can be empty, because
// the broker looks at a bounded number of rows for it. `ask` takes a page token and the number of
// items that are still wanted, and returns the items and the next token.
export async function gather(firstToken, count, ask) {
  const found = { items: [], next: firstToken ?? "", callCount: 0 };

  do {
    const [items, next] = await ask(found.next, count - found.items.length);

    found.items.push(...items);
    found.next = next;
    found.callCount++;
  } while (found.next && found.items.length < count && found.callCount < CALLS_IN_A_SEARCH);
  return found;
}

// Returns the bytes of a field, which JSON carries in base64.
export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);

  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}
