// Builds elements and updates them in place. A string only ever becomes a text node or an attribute value.

const SVG_TAGS = new Set(["svg", "path"]);

/** h("a.button", { href }, "Open") makes an element. False and null attributes and children are left out. */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const isPresent = (value) => value !== false && value != null;

/**
 * Makes target's children look like the given ones while keeping the elements already there, so that
 * focus, selection and scrolling survive a poll. An element with data-key follows its key among its
 * siblings. The given elements are used up, and inputs belong outside patched regions.
 */
export function patch(target, ...children) {
  const focused = document.activeElement;
  patchChildren(target, h("div", {}, children));
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function patchChildren(target, source) {
  const reusable = new Map(identify(target));
  const children = identify(source).map(([identity, fresh]) => {
    const old = reusable.get(identity);
    reusable.delete(identity);
    return old ? patchNode(old, fresh) : fresh;
  });
  for (const stale of reusable.values()) stale.remove();
  let next = target.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else target.insertBefore(child, next);
  }
}

/** Pairs each child with its kind, its key and the number of earlier siblings that share both. */
function identify(parent) {
  const seen = new Map();
  return [...parent.childNodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, node];
  });
}

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  patchChildren(old, fresh);
  return old;
}

/** An element for patch to fill that takes no part in the layout. */
export const slot = () => h("div.slot", {});
