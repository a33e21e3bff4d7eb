// Makes an element like a fresh copy of it, and keeps every node that both have. So a selection,
// the focus, a click under way and scrolling all stay where they are.

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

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

function rearrange(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  children.forEach((child, index) => {
    const there = parent.childNodes[index] ?? null;
    if (there !== child) parent.insertBefore(child, there);
  });
}

// A table that `isInUse` keeps its rows in place, so that none slides away or drops off its end.
export function morph(old, fresh, isInUse) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(old, fresh);
  const pairs = pairChildren(old, fresh);
  for (const [kept, child] of pairs) if (kept) morph(kept, child, isInUse);
  if (old.nodeName === "TBODY" && isInUse(old)) {
    old.toggleAttribute("data-held", pairs.some(([kept]) => !kept));
  } else {
    rearrange(old, pairs.map(([kept, child]) => kept ?? child));
  }
}
