// Follows a job's output, starting near its end. It scrolls only while the reader is at the end.
import { announce } from "../components/actions.js";
import { button, card, notice } from "../components/basics.js";
import { bytesOf, CallError } from "../lib/calls.js";
import { h, holdsSelection, redraw } from "../lib/dom.js";
import { MIB, size } from "../lib/format.js";
import { Interleaver } from "./interleaver.js";
import { Terminal } from "./terminal.js";

const STREAMS = ["stdout", "stderr"];
const FIRST_TAIL_BYTES = 64 << 10;
const TAIL_GROWTH = 4;
const TAIL_BYTES_MAX = MIB;
// While a job runs, the screen keeps this many times the tail.
const KEPT_TAILS = 16;
const DOWNLOAD_STEP_BYTES = 4 * MIB;
// The wait is short, because a browser has only a few connections for all its tabs.
const WAIT_MS = 2000;
const PAUSE_MS = 500;
const END_SLACK_PX = 8;

// Reading a stream from here gives none of it.
const BEYOND = String(2 ** 49);

const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));

function offsetsFor(streams, next) {
  return Object.fromEntries(
    [...STREAMS, "fetched"].map((stream) => [
      stream,
      streams.includes(stream) ? (next?.[stream] ?? "0") : BEYOND,
    ]),
  );
}

function screenElement() {
  return Object.assign(document.createElement("div"), {
    className: "screen",
    tabIndex: 0,
    role: "log",
    ariaLabel: "Output",
    ariaLive: "off",
  });
}

export class Output {
  #visit;
  #screen = screenElement();
  #streams = STREAMS;
  #tailBytes = FIRST_TAIL_BYTES;
  #following = null;
  #terminal = null;
  #interleaver = null;
  #isCut = false;
  #isOver = false;
  #error = null;

  constructor(visit) {
    this.#visit = visit;
    this.#screen.onscroll = redraw;
    this.#restart();
  }

  get #isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#screen;

    return scrollHeight - scrollTop - clientHeight <= END_SLACK_PX;
  }

  get #isBeingRead() {
    return !this.#isAtEnd || holdsSelection(this.#screen);
  }

  #scrollToEnd() {
    this.#screen.scrollTop = this.#screen.scrollHeight;
  }

  #clear() {
    this.#terminal = new Terminal(this.#screen);
    this.#interleaver = new Interleaver(this.#streams);
    this.#isCut = this.#isOver = false;
  }

  #restart({ streams = this.#streams, tailBytes = this.#tailBytes } = {}) {
    this.#following?.abort();
    this.#following = new AbortController();
    this.#streams = streams;
    this.#tailBytes = tailBytes;
    this.#follow(AbortSignal.any([this.#visit.signal, this.#following.signal]));
  }

  // Lines are never removed from under a reader. If the screen is full, reading waits instead.
  #mustWait() {
    return (
      document.hidden || (this.#isBeingRead && this.#terminal.weight > KEPT_TAILS * this.#tailBytes)
    );
  }

  // Returns null if the call failed.
  async #read(earlier, signal) {
    try {
      const progress = await this.#visit.session.call(
        "Jobs/Read",
        {
          job_id: this.#visit.id,
          attempt: earlier?.attempt ?? 0,
          wait_ms: earlier ? WAIT_MS : 0,
          offsets: offsetsFor(this.#streams, earlier?.next),
          with_order: true,
          tail_bytes: this.#tailBytes,
          max_bytes: 3 * this.#tailBytes + MIB,
        },
        signal,
      );

      this.#error = null;
      return progress;
    } catch (error) {
      if (error instanceof CallError) this.#error = error;
      return null;
    }
  }

  async #follow(signal) {
    let latest = null;

    while (!signal.aborted && !latest?.result) {
      const progress = latest && this.#mustWait() ? null : await this.#read(latest, signal);

      if (progress !== null) this.#show(progress, progress.attempt !== latest?.attempt);
      latest = progress ?? latest;
      redraw();
      if (this.#error?.retryable === false) return;
      if (progress === null) await pause();
    }
  }

  #show(progress, isNewAttempt) {
    if (isNewAttempt) this.#clear();

    const followsEnd = !this.#isBeingRead;
    for (const { stream, bytes, skipped } of this.#interleaver.add(progress)) {
      if (bytes) this.#terminal.write(stream, bytes);
      else if (skipped)
        this.#terminal.note(`${size(skipped)} of ${stream} is left out here.`, stream);
      else this.#terminal.note("The order between the streams is known only for later lines.");
      this.#isCut ||= skipped > 0;
    }
    this.#isOver = Boolean(progress.result);
    if (!followsEnd) return;
    if (this.#terminal.trim(KEPT_TAILS * this.#tailBytes)) this.#isCut = true;
    this.#scrollToEnd();
  }

  // Returns all that the stream has now. A short answer shows that the end has been reached.
  async #readWhole(stream) {
    const parts = [];
    let progress = null;

    for (;;) {
      const earlier = progress;

      progress = await this.#visit.call("Jobs/Read", {
        job_id: this.#visit.id,
        max_bytes: DOWNLOAD_STEP_BYTES,
        offsets: offsetsFor([stream], earlier?.next),
      });
      if (earlier && progress.attempt !== earlier.attempt)
        throw new Error("The job has been started again.");
      parts.push(bytesOf(progress.chunks[0]?.data ?? ""));
      if (parts.at(-1).length < DOWNLOAD_STEP_BYTES) return new Blob(parts);
    }
  }

  async #download(stream) {
    try {
      const href = URL.createObjectURL(await this.#readWhole(stream));
      const download = `${this.#visit.id}.${stream}.txt`;

      Object.assign(document.createElement("a"), { href, download }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      if (!this.#visit.signal.aborted)
        announce("bad", `Could not download ${stream}. ${error.message}`);
    }
  }

  #renderChoice() {
    const choices = [["Both", STREAMS], ...STREAMS.map((stream) => [stream, [stream]])];

    return h(
      "div",
      { class: "choice", role: "group", "aria-label": "Streams" },
      choices.map(([label, streams]) =>
        button(label, () => this.#restart({ streams }), {
          "aria-pressed": String(streams.join() === this.#streams.join()),
        }),
      ),
    );
  }

  #renderFoot() {
    const showMore = () => this.#restart({ tailBytes: this.#tailBytes * TAIL_GROWTH });

    return h(
      "div",
      { class: "buttons" },
      this.#isCut && h("span", { class: "quiet" }, "Only the end is shown."),
      this.#isCut && this.#tailBytes < TAIL_BYTES_MAX && button("Show more", showMore),
      STREAMS.map((stream) => button(`Download ${stream}`, () => this.#download(stream))),
      !this.#isAtEnd && button("Go to the end", () => this.#scrollToEnd()),
    );
  }

  render() {
    const isEmpty = this.#screen.firstChild === null;

    if (this.#error?.retryable === false && isEmpty)
      return card({ title: "Output" }, notice("plain", this.#error.message));
    this.#screen.dataset.empty = this.#isOver ? "There is no output." : "There is no output yet.";
    return card(
      { title: "Output", aside: this.#renderChoice() },
      this.#screen,
      this.#renderFoot(),
      this.#error &&
        notice(
          "waiting",
          this.#error.message,
          this.#error.retryable && " The output will resume by itself.",
        ),
    );
  }
}
