// Makes and updates elements. A string only ever becomes a text node.

/** @type {Record<string, string>} */
const named = { "\x07": "\\a", "\b": "\\b", "\f": "\\f", "\v": "\\v" };

/**
 * Spells out the characters that would hide or reorder the text around them, as the audit report does.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/(?![\n\t\r])[\p{Cc}\p{Bidi_Control}]/gu, (c) => {
    const hex = c.charCodeAt(0).toString(16);
    return named[c] ?? (c < "\x80" ? `\\x${hex.padStart(2, "0")}` : `\\u${hex.padStart(4, "0")}`);
  });
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [document.createTextNode(visible(String(child)))] : [];
}

/**
 * The names of the handlers that each element was made with.
 * @type {WeakMap<Element, string[]>}
 */
const handlers = new WeakMap();

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Reflect.set(element, name, value);
      handlers.set(element, [...handlers.get(element) ?? [], name]);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, name === "title" ? visible(String(value)) : String(value));
    }
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * Makes an element. An attribute that is false or undefined is left out, and a function is a handler, such as onclick.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * Is h for an element of a drawing.
 * @param {"svg" | "rect" | "title"} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** An element that fills itself while it is in the page. Most that a view makes never get there, since patch keeps the old one. */
class Owned extends HTMLElement {
  /** @type {(host: HTMLElement, signal: AbortSignal) => void} */
  start = () => {};
  #running = new AbortController();

  connectedCallback() {
    this.disconnectedCallback();
    this.#running = new AbortController();
    this.start(this, this.#running.signal);
  }

  disconnectedCallback() {
    this.#running.abort();
    this.replaceChildren();
  }
}
customElements.define("owned-content", Owned);

/**
 * Makes an element whose content is up to start, which is called when it enters the page. The signal aborts when it leaves.
 * @param {string} key
 * @param {Owned["start"]} start
 */
export const owned = (key, start) => fill(Object.assign(new Owned(), { start }), { "data-key": key, "data-own": true }, []);

/** Empties each such element, and has it start again. */
export function restartOwned() {
  for (const element of document.querySelectorAll("owned-content")) if (element instanceof Owned) element.connectedCallback();
}

/**
 * Finds an element of index.html.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function part(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * Gives parent new content, and keeps each node that is still there, with its focus, scroll and
 * selection. Siblings are matched by data-key, or else by kind in order. An element with
 * data-own looks after its own content.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  /** @param {Node} node */
  const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key ?? "" : ""}`;
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const same = spare.get(identity(node));
    if (same) same.push(node);
    else spare.set(identity(node), [node]);
  }
  const wanted = nodes(content).map((fresh) => update(spare.get(identity(fresh))?.shift(), fresh));
  // Removing comes first, so that what stays need not move, which would take its focus.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node | undefined} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!old) return fresh;
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-own")) {
    if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open); // That is the user's choice.
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    // The new handlers hold what is now on screen.
    for (const name of [...handlers.get(old) ?? [], ...handlers.get(fresh) ?? []]) Reflect.set(old, name, Reflect.get(fresh, name));
    handlers.set(old, handlers.get(fresh) ?? []);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patch(old, [...fresh.childNodes]);
  }
  return old;
}
