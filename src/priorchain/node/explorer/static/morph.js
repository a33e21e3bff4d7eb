// Makes an element like a fresh copy of it, and keeps every node that both have. So a selection,
// the focus, a click under way and scrolling all stay where they are.

// Text goes by the element before it. Or the blanks around a section that has gone would be paired
// out of order, and the sections between them moved, which loses their focus.
function keyOf(node) {
  if (!node) return "";
  if (node.nodeType !== Node.ELEMENT_NODE) return `after ${keyOf(node.previousElementSibling)}`;
  return `${node.nodeName} ${node.id || node.dataset.key || ""}`;
}

function copyAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Each fresh child, with the first unclaimed old one that has its key.
function pairChildren(old, fresh) {
  const unclaimed = Map.groupBy(old.childNodes, keyOf);
  return [...fresh.childNodes].map((child) => [unclaimed.get(keyOf(child))?.shift(), child]);
}

// The others move around a child that is in use, since a browser forgets the state of what it moves.
function rearrange(parent, children, isInUse) {
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.childNodes[index] === child) return;
    if (isInUse(child)) while (parent.childNodes[index] !== child) parent.childNodes[index].remove();
    else parent.insertBefore(child, parent.childNodes[index] ?? null);
  });
}

// `isHeld` may keep an element as it is.
export function morph(old, fresh, { isInUse, isHeld }) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isHeld(old, fresh)) return;
  copyAttributes(old, fresh);
  const pairs = pairChildren(old, fresh);
  for (const [kept, child] of pairs) if (kept) morph(kept, child, { isInUse, isHeld });
  rearrange(old, pairs.map(([kept, child]) => kept ?? child), isInUse);
}
