// Keeps the page current: fetches it again, and changes the parts that differ.

import { morph } from "./morph.js";

const ASK_AGAIN = [429, 503];

let pressed = null;
addEventListener("pointerdown", (event) => (pressed = event.target));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressed = null));

function nodesInUse() {
  const selection = getSelection();
  const selected = selection.isCollapsed ? null : selection.anchorNode.parentElement;
  const main = document.getElementById("main");
  return [pressed, document.activeElement, selected].filter(
    (node) => node !== main && main.contains(node),
  );
}

const rowsOf = (list) => [...list.querySelectorAll("[data-key]")].map((row) => row.dataset.key);

// A list in use keeps its rows and its link to the next page, and a notice counts what it lacks.
function update(page) {
  const inUse = nodesInUse();
  const isInUse = (node) => inUse.some((used) => node.contains(used));
  let waiting = 0;
  let isWholePage = false;
  function isHeld(list, fresh) {
    if (!list.hasAttribute("data-list") || !isInUse(list)) return false;
    const [shown, rows] = [new Set(rowsOf(list)), rowsOf(fresh)];
    const added = rows.filter((key) => !shown.has(key)).length;
    waiting += added;
    isWholePage ||= added > 0 && added === rows.length;
    return added > 0;
  }

  const top = () => inUse[0]?.getBoundingClientRect().top ?? 0;
  const before = top();
  for (const old of document.querySelectorAll("[data-live]")) {
    morph(old, page.getElementById(old.id), { isInUse, isHeld });
  }
  if (inUse[0]?.isConnected) scrollBy(0, top() - before);
  notice.hidden = !waiting;
  const count = `${waiting}${isWholePage ? " or more" : ""}`;
  notice.firstElementChild.textContent = `Show ${count} new ${count === "1" ? "row" : "rows"}`;
}

const notice = document.getElementById("waiting");
notice.addEventListener("click", () => {
  getSelection().removeAllRanges();
  document.activeElement.blur();
  refresh();
});

// Whether the node answered. A proxy's error page has none of the live parts.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.querySelector("main[data-live]")) return false;
  if (!ASK_AGAIN.includes(response.status)) update(page);
  return true;
}

async function keepCurrent() {
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().catch(() => false);
  }
  setTimeout(keepCurrent, 1000);
}

setTimeout(keepCurrent, 1000);
