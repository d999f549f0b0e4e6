// Reads and writes labels as the filter has them, like "team=web, step=test". A backslash takes the
// meaning from a comma, an equals sign or a backslash.
import { CallError } from "./calls.js";

// A comma starts another label only if a name and an equals sign follow it.
const LABEL = /((?:\\[\\,=]|\\(?![\\,=])|[^\\=])*)=((?:\\[\\,=]|.)*?)(?:,\s*(?=[^,=]+=)|$)/gsy;

const unescaped = (text) => text.replace(/\\([\\,=])/g, "$1");

export const writeLabel = (name, value) =>
  `${name.replace(/[\\,=]/g, "\\$&")}=${value.replace(/[\\,]/g, "\\$&")}`;

export function readLabels(text = "") {
  const matches = [...text.matchAll(LABEL)];

  if (matches.map(([whole]) => whole).join("") !== text)
    throw new CallError(400, { message: "A label has no value.", resolution: "Write name=value." });
  return Object.fromEntries(matches.map(([, name, value]) => [unescaped(name), unescaped(value)]));
}
