// Shows a job's request. Every field that is set is shown, even one that this page does not know,
// because an approver must see all that would run.
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { mono, quiet } from "./basics.js";
import { codeBlock, commandLine, reveal, textOfBytes } from "./code.js";

const NAMES = {
  argv: "command",
  args: "arguments",
  cwd: "working folder",
  env: "variables",
  stdin: "standard input",
  test_code: "hidden tests",
};
const TEXTS = ["shell", "code", "test_code", "stdin", "content", "expected_stdout"];
const COMMAND_LINES = ["argv", "args"];
// The keys of these are the caller's, and an empty value in them means something.
const MAPS = ["env", "labels", "attributes", "build_args"];

const isText = (name, value) =>
  TEXTS.includes(name) || (typeof value === "string" && value.includes("\n"));

function isSet([name, value]) {
  if (name === "expected_stdout") return true;
  if (name === "modified_seconds") return value !== "0";
  if (typeof value !== "object") return Boolean(value);
  return name === "tty" || Object.keys(value).length > 0;
}

function renderValue(name, value, markedLines) {
  if (Array.isArray(value) && COMMAND_LINES.includes(name)) return codeBlock(commandLine(value));
  if (Array.isArray(value)) {
    return h(
      "ol",
      { class: "items" },
      value.map((item) => h("li", {}, renderValue(name, item, markedLines))),
    );
  }
  if (MAPS.includes(name)) {
    return Object.entries(value).map(([key, text]) =>
      h("div", {}, mono(reveal(key), "=", reveal(text))),
    );
  }
  if (typeof value === "object") return renderRequest(value);
  if (name === "context") return codeBlock(textOfBytes(value));
  if (name.endsWith("_bytes"))
    return renderValue(name.replace(/_bytes$/, ""), textOfBytes(value), markedLines);
  if (isText(name, value)) return codeBlock(value, markedLines[name]);
  return mono(name === "mode" ? value.toString(8).padStart(4, "0") : reveal(String(value)));
}

function renderField(field, value, markedLines) {
  const name = field.replace(/_bytes$/, "");
  const isBlock = isText(name, value) || (typeof value === "object" && !MAPS.includes(name));

  return h(
    "div",
    { key: field, class: isBlock && "block" },
    h("dt", {}, NAMES[name] ?? words(name)),
    h("dd", {}, renderValue(field, value, markedLines)),
  );
}

// `markedLines` may give a line to mark in each of the texts, by its field's name.
export function renderRequest(request, markedLines = {}) {
  const fields = Object.entries(request).filter(isSet);

  if (fields.length === 0) return quiet("the defaults");
  return h(
    "dl",
    { class: "request" },
    fields.map(([field, value]) => renderField(field, value, markedLines)),
  );
}
