// Shows a caller's text so that nothing in it is hidden. Characters that cannot be seen, or that
// change the direction of the text, are spelled out and marked. So are bytes that are not UTF-8.
import { bytesOf } from "../lib/calls.js";
import { h } from "../lib/dom.js";

// Larger texts are one plain block, because an element for each line or mark would be slow.
const NUMBERED_LINES_MAX = 5000;
const MARKED_CHARACTERS_MAX = 200000;

const UNSEEN = /((?:(?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}])+)/gu;
// A byte that is not UTF-8 is carried in text as this code point plus the byte, as Python does.
const STRAY_BYTE_BASE = 0xdc00;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function spell(character) {
  const code = character.codePointAt(0);

  if (code >> 8 === STRAY_BYTE_BASE >> 8) return `\\x${(code & 0xff).toString(16)}`;
  if (character === "\r") return "\\r";
  return `U+${code.toString(16).toUpperCase().padStart(4, "0")}`;
}

const spellAll = (text) => [...text].map(spell).join(" ");

export function reveal(text) {
  return text
    .split(UNSEEN)
    .map((part, index) => (index % 2 === 0 ? part : h("mark", {}, spellAll(part))));
}

// Returns null if the bytes may not be UTF-8.
function tryDecode(bytes) {
  const text = decoder.decode(bytes);

  return text.includes("\ufffd") ? null : text;
}

// Takes one character's bytes at the start, or else one stray byte. Each byte is a character here.
function decodeSequence(sequence) {
  const length = Math.clz32(~sequence.charCodeAt(0) << 24);
  const bytes = Uint8Array.from(sequence, (byte) => byte.charCodeAt(0));
  const stray = (part) => String.fromCharCode(...[...part].map((byte) => STRAY_BYTE_BASE + byte));
  const character = length > 1 ? tryDecode(bytes.subarray(0, length)) : null;

  return character === null ? stray(bytes) : character + stray(bytes.subarray(length));
}

export function textOfBytes(base64) {
  return (
    tryDecode(bytesOf(base64)) ??
    atob(base64).replace(/[\x80-\xff][\x80-\xbf]{0,3}/g, decodeSequence)
  );
}

// Long lines wrap, so that no code can be pushed out of view. `markedLine` counts from 1.
export function codeBlock(text, markedLine = 0) {
  const lines = text.replace(/\n$/, "").split("\n");

  if (lines.length > NUMBERED_LINES_MAX || text.length > MARKED_CHARACTERS_MAX)
    return h(
      "pre",
      { class: "code" },
      text.replace(UNSEEN, (part) => `«${spellAll(part)}»`),
    );
  return h(
    "ol",
    { class: "code" },
    lines.map((line, index) =>
      h("li", { class: index + 1 === markedLine && "marked" }, reveal(line), "\n"),
    ),
  );
}

// Joins the words as a shell would need them, so that the reader sees where each one ends.
export function commandLine(parts) {
  return parts
    .map((part) => (/^[\w@%+=:,./-]+$/.test(part) ? part : `'${part.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

export const summary = (text) => h("code", { class: "summary" }, reveal(text));
