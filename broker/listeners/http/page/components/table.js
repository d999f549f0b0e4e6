// Tables, and the links between their pages. On a narrow screen, each row becomes a small card.
import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";

// Maps a page's token to that of the page before it, because the broker pages only forwards.
const previousTokens = new Map();

// Each column is a heading, a function from an item to its cell, and perhaps a class.
export function table({ label, columns, items, key, empty }) {
  const shown = columns.filter(Boolean);
  const row = (item, index) =>
    h(
      "tr",
      { key: key(item, index) },
      shown.map(([heading, cell, kind]) =>
        h("td", { key: heading, class: kind, "data-heading": heading }, cell(item, index)),
      ),
    );

  if (items.length === 0) return h("p", { class: "empty" }, empty);
  return h(
    "table",
    { "aria-label": label },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        shown.map(([heading, , kind]) =>
          h("th", { key: heading, class: kind, scope: "col" }, heading),
        ),
      ),
    ),
    h("tbody", {}, items.map(row)),
  );
}

// Says how many items the page has and whether there are more, and links to its neighbours.
export function pager(path, { query }, { items, next }, ...nouns) {
  const linkTo = (label, page) =>
    h("a", { key: label, class: "button", href: addressOf(path, { ...query, page }) }, label);

  if (next) previousTokens.set(next, query.page ?? "");
  if (items.length === 0 && !next && !query.page) return null;
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h(
      "span",
      { class: "quiet" },
      plural(items.length, ...nouns),
      next ? " on this page. There may be more." : query.page && " on this last page.",
    ),
    query.page && linkTo("First", ""),
    previousTokens.get(query.page) && linkTo("Previous", previousTokens.get(query.page)),
    next && linkTo("Next", next),
  );
}
