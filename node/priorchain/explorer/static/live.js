// Keeps the page current: fetches it again, and swaps the parts that changed.

function isInUse(element) {
  const selection = getSelection();
  return !selection.isCollapsed && element.contains(selection.anchorNode);
}

function swap(old, fresh) {
  // Both are lost with the elements that hold them.
  const links = (root) => [...root.querySelectorAll("a")];
  const tables = (root) => [...root.querySelectorAll(".scroll")];
  const focused = links(old).indexOf(document.activeElement);
  const offsets = tables(old).map((table) => [table.scrollLeft, table.scrollTop]);
  old.replaceWith(fresh);
  links(fresh)[focused]?.focus({ preventScroll: true });
  tables(fresh).forEach((table, index) => table.scrollTo(...(offsets[index] ?? [0, 0])));
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (!old.isEqualNode(fresh) && !isInUse(old)) swap(old, fresh);
  }
}

async function keepCurrent() {
  if (!document.hidden) {
    const answered = await refresh().then(() => true, () => false);
    document.getElementById("offline").hidden = answered;
  }
  setTimeout(keepCurrent, 1000);
}

setTimeout(keepCurrent, 1000);
