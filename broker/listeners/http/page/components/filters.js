// A form whose fields are the filters in the page's address.
import { addressOf, navigate } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { localTime, words } from "../lib/format.js";

export const PERIOD = [
  { name: "since", label: "From", isTime: true },
  { name: "until", label: "Before", isTime: true },
];

function control({ name, choices, isTime, placeholder }, value = "") {
  const id = `filter-${name}`;

  if (choices) {
    return h(
      "select",
      { id, name },
      ["", ...choices].map((choice) =>
        h("option", { value: choice, selected: choice === value }, words(choice) || "any"),
      ),
    );
  }
  if (isTime) return h("input", { id, name, type: "datetime-local", value: localTime(value) });
  return h("input", { id, name, value, placeholder, autocomplete: "off", spellcheck: "false" });
}

// The address has times in UTC, so that it means the same to someone in another zone.
function valuesOf(form, fields) {
  return Object.fromEntries(
    fields.map(({ name, isTime }) => {
      const value = form.elements[name].value.trim();

      return [name, isTime && value ? new Date(value).toISOString() : value];
    }),
  );
}

// A field has a `name` and a `label`, and may have `choices`, `isTime` or a `placeholder`. `target`
// gives the address for the values.
export function filters(path, { query }, fields, target = (values) => addressOf(path, values)) {
  const shown = fields.filter(Boolean);

  function onsubmit(event) {
    event.preventDefault();
    navigate(target(valuesOf(event.target, shown)));
  }
  return h(
    "form",
    { key: path, class: "filters", role: "search", novalidate: true, onsubmit },
    shown.map((field) =>
      h(
        "div",
        { key: field.name, class: field.isTime ? "field time" : "field" },
        h("label", { for: `filter-${field.name}` }, field.label),
        control(field, query[field.name]),
      ),
    ),
    h(
      "div",
      { class: "buttons" },
      h("button", { class: "primary" }, "Search"),
      Object.keys(query).length > 0 && h("a", { class: "button", href: addressOf(path) }, "Clear"),
    ),
  );
}
