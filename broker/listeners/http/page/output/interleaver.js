// Puts the chunks of standard output and error back in the order in which the job wrote them.
import { bytesOf } from "../lib/calls.js";

// This is how many switches between the streams a worker remembers.
const SWITCHES_MAX = 1024;

export class Interleaver {
  #streams;

  // Chunks of any stream that is not named here are dropped.
  constructor(names) {
    this.#streams = names.map((name) => ({ name, chunks: [], taken: 0, received: 0 }));
  }

  // Takes an answer of Jobs/Read, and yields what can be shown now. Each piece is one of
  // { stream, bytes }, { stream, skipped } and { isUnordered }. Bytes are held back while earlier
  // ones of the other stream have yet to arrive.
  *add({ chunks, order, result }) {
    const switches = order?.switches ?? [];

    for (const { stream: name, offset, data } of chunks) {
      const stream = this.#streams.find((each) => each.name === name);
      const chunk = { offset: Number(offset), bytes: bytesOf(data) };

      if (stream === undefined) continue;
      stream.chunks.push(chunk);
      stream.received = chunk.offset + chunk.bytes.length;
    }
    if (switches.length === SWITCHES_MAX && this.#allStartBefore(switches[0]))
      yield { isUnordered: true };
    for (const sizes of switches) {
      for (const stream of this.#streams) {
        yield* this.#take(stream, Number(sizes[stream.name]));
        if (stream.received < Number(sizes[stream.name]) && !result) return;
      }
    }
    for (const stream of this.#streams) yield* this.#take(stream, Infinity);
  }

  #allStartBefore(sizes) {
    return (
      this.#streams.length > 1 &&
      this.#streams.every(({ name, chunks }) => chunks[0]?.offset < Number(sizes[name]))
    );
  }

  *#take(stream, end) {
    while (stream.chunks[0]?.offset < end) {
      const { offset, bytes } = stream.chunks.shift();
      const length = Math.min(bytes.length, end - offset);

      if (length < bytes.length)
        stream.chunks.unshift({ offset: end, bytes: bytes.subarray(length) });
      if (offset > stream.taken) yield { stream: stream.name, skipped: offset - stream.taken };
      stream.taken = offset + length;
      yield { stream: stream.name, bytes: bytes.subarray(0, length) };
    }
  }
}
