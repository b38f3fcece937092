// Builds elements, and updates the page to match them. Strings only ever
// become text nodes and attribute values, never markup.

const SVG_TAGS = new Set(['svg', 'g', 'path', 'line', 'circle', 'text']);
const HANDLERS = ['onclick', 'oninput', 'onsubmit', 'onkeydown', 'onpointermove', 'onpointerdown'];
/** @type {WeakMap<Node, unknown>} */
const values = new WeakMap();

/** @param {string} id of an element that is known to exist */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {(text: string) => void} use @returns {(event: Event) => void} a handler for a field's input */
export const withText = (use) => (event) => use(/** @type {HTMLInputElement} */ (event.target).value);

/**
 * h makes an element. A `key` keeps it the same element from one render to the
 * next, wherever it moves, so that focus stays with the thing it was on.
 * @param {string} tag @param {Record<string, unknown> | null} props @param {Child[]} children
 */
export function h(tag, props, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  node.append(...toNodes(children));
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (name === 'value' && tag !== 'option') values.set(node, value);
    if (HANDLERS.includes(name) || (name === 'value' && tag !== 'option')) Reflect.set(node, name, value);
    else node.setAttribute(name === 'key' ? 'data-key' : name, value === true ? '' : String(value));
  }
  return node;
}

/**
 * An absent child keeps its place, so that its siblings keep theirs.
 * @param {Child} child @returns {Node[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (child instanceof Node) return [child];
  return [child === undefined || child === null || child === false ? new Comment() : new Text(String(child))];
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute('data-key') : null);

/**
 * render changes only what differs, which preserves focus and selected text.
 * @param {Element} parent @param {Child[]} children
 */
export function render(parent, ...children) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => keyOf(node) === null);
  const next = new Set(toNodes(children).map((wanted) => {
    const match = keyOf(wanted) === null ? unkeyed.shift() : keyed.get(keyOf(wanted));
    return match?.nodeName === wanted.nodeName ? update(match, wanted) : wanted;
  }));
  old.filter((node) => !next.has(node)).forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of next) {
    // Moving a node would drop its focus, so the others move around it.
    if (node === place || (node.parentNode === parent && node.contains(document.activeElement))) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} node @param {Node} wanted */
function update(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== 'open') node.removeAttribute(name); // the user opens a <details>
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(node, name, Reflect.get(wanted, name));
  render(node, [...wanted.childNodes]);
  if (values.has(wanted) && Reflect.get(node, 'value') !== values.get(wanted)) Reflect.set(node, 'value', values.get(wanted));
  return node;
}
