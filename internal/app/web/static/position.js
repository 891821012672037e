// Remembers where the user was in each entry of the browser's history. The browser cannot
// restore that itself, since a view is drawn only after its entry has become current.

history.scrollRestoration = "manual";

/** @typedef {{scroll: number, link?: string}} Place */

/** @type {Map<number, Place>} */
const places = new Map();
/** The entry whose view is on screen, or 0 while one is awaited. */
let shown = 0;

function note() {
  // The history has moved on already when a view is replaced, which may scroll the page.
  if (!shown || history.state?.entry !== shown) return;
  places.set(shown, { scroll: scrollY, link: document.activeElement?.closest("#view a")?.getAttribute("href") ?? undefined });
}

for (const type of ["scroll", "focusin", "click"]) addEventListener(type, note, { capture: true });
// The map does not outlive a reload, or a visit to another site.
addEventListener("pagehide", () => history.replaceState({ ...history.state, place: places.get(shown) }, ""));

/**
 * Is called when an entry has become current. It returns a function to call when that entry's view
 * is drawn, which puts the user back where they were, and reports whether they had been there.
 */
export function enter() {
  if (!history.state?.entry) history.replaceState({ entry: 1 + Math.random() }, "");
  /** @type {{entry: number, place?: Place}} */
  const { entry, place: saved } = history.state;
  const place = places.get(entry) ?? saved;
  shown = 0;
  return () => {
    shown = entry;
    if (!place) return false;
    [...document.querySelectorAll("a")].find((a) => a.closest("#view") && a.getAttribute("href") === place.link)?.focus({ preventScroll: true });
    scrollTo(0, place.scroll);
    return true;
  };
}
