// Keeps the page current: fetches it again, and changes the parts that differ.

import { morph } from "./morph.js";

const TOO_MANY_REQUESTS = 429;

let pressed = null;
addEventListener("pointerdown", (event) => (pressed = event.target));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressed = null));

function nodesInUse() {
  const selection = getSelection();
  const selected = selection.isCollapsed ? null : selection.anchorNode.parentElement;
  const main = document.getElementById("main");
  return [pressed, document.activeElement, selected].filter((node) => main.contains(node));
}

function update(page) {
  const inUse = nodesInUse();
  const top = () => inUse[0]?.getBoundingClientRect().top ?? 0;
  const before = top();
  for (const old of document.querySelectorAll("[data-live]")) {
    morph(old, page.getElementById(old.id), (rows) => inUse.some((node) => rows.contains(node)));
  }
  if (inUse[0]?.isConnected) scrollBy(0, top() - before);
}

// Whether the node answered. A proxy's error page has none of the live parts.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main[data-live]")) return false;
  if (response.status !== TOO_MANY_REQUESTS) update(page);
  return true;
}

async function keepCurrent() {
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().catch(() => false);
  }
  setTimeout(keepCurrent, 1000);
}

setTimeout(keepCurrent, 1000);
