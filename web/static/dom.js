// Describing the page as plain objects, and changing only those of its nodes that differ from the description.
// That keeps the focus, a selection and the scroll position. A string always becomes text, never markup.

/** @typedef {{tag: string, props: Record<string, any>, children: (Described | string)[]}} Described */
/** @typedef {Described | string | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Described>} */
const descriptions = new WeakMap();

/**
 * Describes an element. Its `key` tells it from its siblings, and `created` is called with the new element.
 * @param {string} tag It may have classes, as in "div.card.wide".
 * @param {Record<string, any>} props Attributes, handlers such as `onclick`, and `style` as an object.
 * @param {Children} children
 * @returns {Described}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const className = [...classes, props.class].filter(Boolean).join(" ");
  return { tag: name, props: { ...props, class: className || undefined }, children: flattened(children, []) };
}

/**
 * Makes the children of `parent` what `children` describe.
 * @param {Element} parent
 * @param {Children} children
 */
export function patch(parent, children) {
  const selected = document.getSelection()?.anchorNode;
  patchChildren(parent, flattened(children, []), [document.activeElement, selected ?? null]);
}

/**
 * @param {Children} children
 * @param {(Described | string)[]} into
 */
function flattened(children, into) {
  for (const child of children) {
    if (Array.isArray(child)) flattened(child, into);
    else if (child) into.push(child);
  }
  return into;
}

/** @param {Described | string | undefined} described */
function identity(described) {
  if (typeof described !== "object") return "text";
  return `${described.tag} ${described.props.key ?? described.props.class?.split(" ")[0]}`;
}

/**
 * @param {Element} parent
 * @param {(Described | string)[]} children
 * @param {(Node | null)[]} inUse A node that holds one of these is never moved, which would end its focus or selection.
 */
function patchChildren(parent, children, inUse) {
  /** @type {Map<string, ChildNode[]>} */
  const existing = new Map();
  for (const node of parent.childNodes) {
    const name = identity(descriptions.get(node));
    const alike = existing.get(name);
    if (alike) alike.push(node);
    else existing.set(name, [node]);
  }
  const nodes = children.map((child) => existing.get(identity(child))?.shift() ?? create(child, parent));
  for (const node of [...existing.values()].flat()) node.remove();

  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next || inUse.some((used) => node.contains(used))) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[index], inUse);
  });
}

/**
 * @param {Described | string} child
 * @param {Element} parent
 * @returns {ChildNode}
 */
function create(child, parent) {
  if (typeof child === "string") return document.createTextNode(child);
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  const element = isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
  child.props.created?.(element);
  return element;
}

/**
 * @param {ChildNode} node
 * @param {Described | string} child
 * @param {(Node | null)[]} inUse
 */
function update(node, child, inUse) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = descriptions.get(node)?.props ?? {};
  descriptions.set(node, child);
  patchChildren(element, child.children, inUse);
  for (const name in { ...before, ...child.props }) {
    if (before[name] !== child.props[name]) setProp(element, name, child.props[name]);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {any} value
 */
function setProp(element, name, value) {
  if (name === "key" || name === "created") return;
  if (name === "style") Object.assign(element.style, value);
  else if (name === "value" || name.startsWith("on")) Reflect.set(element, name, value);
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
