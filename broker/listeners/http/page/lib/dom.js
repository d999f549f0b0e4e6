// Describes elements as plain objects, and changes the document to match them.
//
// Only what differs is changed, so a refresh keeps the focus, the selection and what has been
// typed. A string always becomes a text node, and is never parsed as markup.

const SVG = "http://www.w3.org/2000/svg";

// Maps each node that `patch` has placed to its key and its latest description.
const placed = new WeakMap();
const changes = new EventTarget();

const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";
const flatten = (children) => children.flat(Infinity).filter(isShown);

// Describes an element. An attribute that is false or undefined is left out, one named on... is an
// event handler, and `key` tells siblings apart. A child may also be a real node.
export function h(tag, attributes = {}, ...children) {
  return { tag, attributes, children: flatten(children) };
}

// Children without a key are matched by their tag, their class and their order.
function keysOf(children) {
  const counts = new Map();

  return children.map((child) => {
    if (child instanceof Node) return child;

    const kind = `${child.tag} ${child.attributes?.key ?? child.attributes?.class}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${counts.get(kind)} ${kind}`;
  });
}

function create(parent, child) {
  if (child instanceof Node) return child;
  if (child.tag === undefined) return document.createTextNode("");
  return document.createElementNS(child.tag === "svg" ? SVG : parent.namespaceURI, child.tag);
}

function setAttributes(element, earlier, wanted) {
  for (const name of Object.keys({ ...earlier, ...wanted })) {
    const value = wanted[name];

    if (name === "key" || value === earlier[name]) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

function update(node, earlier, child) {
  if (child === earlier || child instanceof Node) return;
  if (child.tag === undefined) {
    node.data = child;
    return;
  }
  setAttributes(node, earlier?.attributes ?? {}, child.attributes);
  patch(node, child.children);
}

// Old nodes are removed before new ones are placed, because moving a node would drop its focus.
export function patch(parent, ...described) {
  const children = flatten(described);
  const keys = keysOf(children);
  const wanted = new Set(keys);
  const kept = new Map();

  for (const node of [...parent.childNodes]) {
    if (wanted.has(placed.get(node)?.key)) kept.set(placed.get(node).key, node);
    else node.remove();
  }

  let next = parent.firstChild;
  children.forEach((child, index) => {
    const node = kept.get(keys[index]) ?? create(parent, child);

    update(node, placed.get(node)?.child, child);
    placed.set(node, { key: keys[index], child });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

// Asks for the whole page to be drawn again, after a change to something that it shows.
export const redraw = () => changes.dispatchEvent(new Event("change"));
export const listen = (draw) => changes.addEventListener("change", draw);

export function holdsSelection(element) {
  const selection = getSelection();

  return !selection.isCollapsed && element.contains(selection.anchorNode);
}
