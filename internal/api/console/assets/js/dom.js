// Builds and updates elements. Strings only ever become text nodes and attribute values, never markup.

// Control characters, and those that reverse or hide the text around them.
// eslint-disable-next-line no-control-regex
const invisible = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const present = (value) => value !== null && value !== undefined && value !== false;

/** Flattens nested children into nodes, leaving out null, undefined, false and "". */
export function nodes(...children) {
  return children.flat(Infinity).filter((child) => present(child) && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(String(child).replace(invisible, escaped))));
}

const handlersOf = new WeakMap();

function build(element, attributes, children) {
  const handlers = {};
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) handlers[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  handlersOf.set(Object.assign(element, handlers), handlers);
  for (const child of nodes(children)) element.append(child);
  return element;
}

/**
 * Makes an element. The tag may carry classes, as in "a.button.small".
 * @returns {HTMLElement & HTMLInputElement & HTMLDialogElement} One of these, as the tag says.
 */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), { ...attributes, class: classes.join(" ") || null }, children);
}

export function svg(name, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/** Makes parent hold children by changing what differs, so that focus, scrolling and selected text survive a refresh. */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const held = inOrderOf(wanted, parent);
  wanted.forEach((node, i) => (i < held.length ? morph(held[i], node) : parent.append(node)));
  for (const extra of held.slice(wanted.length)) extra.remove();
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** Returns parent's children. If the wanted ones have keys, it first sorts them by those, so that a row stays the same element. */
function inOrderOf(wanted, parent) {
  if (wanted[0]?.dataset?.key) {
    const byKey = new Map([...parent.children].map((child) => [child.dataset.key, child]));
    wanted.forEach((node, i) => {
      const kept = byKey.get(node.dataset.key) ?? node.cloneNode();
      if (parent.children[i] !== kept) parent.insertBefore(kept, parent.children[i] ?? null);
    });
  }
  return [...parent.childNodes];
}

function morph(held, wanted) {
  if (held.nodeName !== wanted.nodeName) return held.replaceWith(wanted);
  if (held instanceof Text) {
    if (held.data !== wanted.data) held.data = wanted.data;
    return;
  }
  for (const { name } of [...held.attributes]) if (!wanted.hasAttribute(name)) held.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (held.getAttribute(name) !== value) held.setAttribute(name, value);
  for (const name in handlersOf.get(held)) held[name] = null;
  handlersOf.set(Object.assign(held, handlersOf.get(wanted)), handlersOf.get(wanted));
  if (held.type === "checkbox") held.checked = wanted.checked;
  patch(held, [...wanted.childNodes]);
}
