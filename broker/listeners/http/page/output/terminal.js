// Turns a job's output into lines as a terminal would: with colours, and with what carriage returns
// and cursor movements have overwritten gone. Other escape sequences are dropped. Each line belongs
// to one stream.
import { applyCodes, PLAIN, styledText } from "./style.js";

const COLUMNS_MAX = 4000;
// Past this column the cursor moves in small steps, or a few bytes could make a very long line.
const MOVE_COLUMNS_MAX = 250;
// The cursor can move up this many lines. Earlier ones never change again.
const ROWS = 50;
const TAB_COLUMNS = 8;
// A line costs the browser about as much as this many characters.
const LINE_WEIGHT = 30;

/* eslint-disable no-control-regex */
// Matches a control sequence, a string sequence such as a title, a short escape, a control
// character, or a run of text.
const TOKEN = new RegExp(
  [
    /\x1b\[(?<parameters>[0-?]*)[ -/]*(?<command>[@-~])/,
    /\x1b[\]P^_][^\x07\x1b]*(?:\x07|\x1b\\)/,
    /\x1b[ -/]*[0-~]/,
    /(?<control>[\0-\x1f\x7f])/,
    /(?<text>[^\0-\x1f\x7f]+)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);
// Matches the start of a sequence whose end has not arrived yet.
const UNFINISHED = /\x1b(?:\[[0-?]{0,64}|[\]P^_][^\x07\x1b\n]{0,2048}\x1b?|[ -/]?)$/;
/* eslint-enable no-control-regex */

function lineElement(className) {
  return Object.assign(document.createElement("div"), { className });
}

const weightOf = (element) => LINE_WEIGHT + element.textContent.length;

function contentOf({ characters, styles }) {
  const parts = [];

  for (let start = 0, end = 1; start < characters.length; end++) {
    if (end < characters.length && styles[end] === styles[start]) continue;
    parts.push(styledText(characters.slice(start, end).join(""), styles[start]));
    start = end;
  }
  return parts;
}

export class Terminal {
  weight = 0; // About how much the browser holds for its lines, in characters.

  #element;
  #streams = new Map();
  #lines = [];
  #row = 0;
  #column = 0;
  #changed = new Set();

  constructor(element) {
    this.#element = element;
    element.replaceChildren();
  }

  // A character or a sequence may be split between two calls.
  write(name, bytes) {
    if (!this.#streams.has(name))
      this.#streams.set(name, { name, decoder: new TextDecoder(), rest: "", style: PLAIN });

    const stream = this.#streams.get(name);
    const text = stream.rest + stream.decoder.decode(bytes, { stream: true });
    stream.rest = UNFINISHED.exec(text)?.[0] ?? "";
    if (this.#lines.at(-1)?.stream !== name) this.#startAfresh();
    for (const { groups } of text.slice(0, text.length - stream.rest.length).matchAll(TOKEN)) {
      if (groups.text) this.#print(stream, groups.text);
      else if (groups.control) this.#control(stream, groups.control);
      else if (groups.command) this.#command(stream, groups.command, groups.parameters);
    }
    this.#flush();
  }

  // Adds a line of the page's own. If it is about a gap in a stream, that stream starts anew.
  note(text, streamName) {
    const element = lineElement("note");

    element.append(text);
    this.#element.append(element);
    this.weight += weightOf(element);
    this.#streams.delete(streamName);
    this.#startAfresh();
  }

  // Removes the oldest lines until the rest weigh at most that. Returns whether it removed any.
  trim(weightMax) {
    const before = this.weight;

    while (this.weight > weightMax && this.#element.firstChild !== null) {
      this.weight -= weightOf(this.#element.firstChild);
      this.#element.firstChild.remove();
    }
    return this.weight < before;
  }

  #startAfresh() {
    this.#lines = [];
    this.#row = this.#column = 0;
  }

  // Returns the cursor's line for a change. A line is made only once something happens on it.
  #line(stream) {
    if (this.#row === this.#lines.length) {
      const element = lineElement(stream.name);

      this.#element.append(element);
      this.weight += LINE_WEIGHT;
      this.#lines.push({ element, stream: stream.name, characters: [], styles: [] });
    }
    this.#changed.add(this.#lines[this.#row]);
    return this.#lines[this.#row];
  }

  #newLine(stream) {
    this.#line(stream);
    this.#column = 0;
    if (this.#row < ROWS) this.#row++;
    else this.#lines.shift();
  }

  #print(stream, text) {
    let line = this.#line(stream);

    while (line.characters.length < this.#column) {
      line.characters.push(" ");
      line.styles.push(PLAIN);
    }
    for (const character of text) {
      if (this.#column >= COLUMNS_MAX) {
        this.#newLine(stream);
        line = this.#line(stream);
      }
      line.characters[this.#column] = character;
      line.styles[this.#column++] = stream.style;
    }
  }

  #moveTo(column) {
    this.#column = Math.max(
      0,
      Math.min(column, Math.max(this.#column + TAB_COLUMNS, MOVE_COLUMNS_MAX), COLUMNS_MAX),
    );
  }

  #control(stream, character) {
    if (character === "\n") this.#newLine(stream);
    else if (character === "\r") this.#moveTo(0);
    else if (character === "\b") this.#moveTo(this.#column - 1);
    else if (character === "\t")
      this.#moveTo(this.#column + TAB_COLUMNS - (this.#column % TAB_COLUMNS));
  }

  // Mode 0 erases from the cursor on, 1 up to the cursor, and 2 the whole line.
  #erase({ characters, styles }, mode) {
    if (mode === 1) {
      characters.fill(" ", 0, this.#column + 1);
      styles.fill(PLAIN, 0, this.#column + 1);
      return;
    }
    characters.length = styles.length = mode === 0 ? Math.min(this.#column, characters.length) : 0;
  }

  #command(stream, command, parameters) {
    const numbers = parameters.split(/[;:]/).map(Number);
    const count = numbers[0] || 1;

    if (numbers.some(Number.isNaN)) return;
    if (command === "m") stream.style = applyCodes(stream.style, numbers);
    else if (command === "K") this.#erase(this.#line(stream), numbers[0]);
    else if (command === "A") this.#row = Math.max(this.#row - count, 0);
    else if (command === "B") this.#row = Math.min(this.#row + count, this.#lines.length);
    else if (command === "C") this.#moveTo(this.#column + count);
    else if (command === "D") this.#moveTo(this.#column - count);
    else if (command === "G") this.#moveTo(count - 1);
  }

  #flush() {
    for (const line of this.#changed) {
      this.weight -= weightOf(line.element);
      line.element.replaceChildren(...contentOf(line), "\n");
      this.weight += weightOf(line.element);
    }
    this.#changed.clear();
  }
}
