// Builds elements, and updates the page to match them. Strings only ever
// become text nodes and attribute values, never markup.

const SVG_TAGS = new Set(['svg', 'g', 'path', 'line', 'circle', 'text']);
const HANDLERS = ['onclick', 'oninput', 'onsubmit', 'onkeydown'];
const values = new WeakMap();

// h makes an element. A `key` keeps it the same element from one render to the
// next, wherever it moves, so that focus stays with the thing it was on.
export function h(tag, props, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  node.append(...toNodes(children));
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (HANDLERS.includes(name)) node[name] = value;
    else if (name === 'value' && tag !== 'option') values.set(node, (node.value = value));
    else node.setAttribute(name === 'key' ? 'data-key' : name, value === true ? '' : value);
  }
  return node;
}

// An absent child keeps its place, so that its siblings keep theirs.
function toNodes(children) {
  return children.flat(Infinity).map((child) => {
    if (child instanceof Node) return child;
    return child === undefined || child === null || child === false ? new Comment() : new Text(child);
  });
}

// render changes only what differs, which preserves focus and selected text.
export function render(parent, ...children) {
  const old = [...parent.childNodes];
  const keyOf = (node) => node.dataset?.key;
  const keyed = new Map(old.map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => keyOf(node) === undefined);
  const next = new Set(toNodes(children).map((wanted) => {
    const match = keyOf(wanted) === undefined ? unkeyed.shift() : keyed.get(keyOf(wanted));
    return match?.nodeName === wanted.nodeName ? update(match, wanted) : wanted;
  }));
  old.filter((node) => !next.has(node)).forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of next) {
    // Moving a node would drop its focus, so the others move around it.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(node, wanted) {
  if (!(node instanceof Element)) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== 'open') node.removeAttribute(name); // the user opens a <details>
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = wanted[name];
  render(node, ...wanted.childNodes);
  if (values.has(wanted) && node.value !== values.get(wanted)) node.value = values.get(wanted);
  return node;
}
