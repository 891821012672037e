// The slider, which picks the seq that every view shows.
import { get, isRefusal } from "./api.js";
import { setPast } from "./clock.js";
import { h, part } from "./dom.js";
import { count, time } from "./parts.js";
import { amend, debounce, here, route } from "./route.js";

const form = part("replay", HTMLFormElement);
const slider = part("slider", HTMLInputElement);
const box = part("seq", HTMLInputElement);
const moment = part("moment", HTMLElement);
const now = part("now", HTMLButtonElement);

let head = 1;
let dragging = false;
/** The time of the last past that was resolved. */
let then = { asked: "", text: "" };

/** @param {number} seq */
const go = (seq) => amend({ at: seq < head ? seq : undefined });
// Its far end is the present, even if the log has grown during the drag.
const sliding = debounce(() => go(slider.value === slider.max ? head : slider.valueAsNumber));

slider.addEventListener("pointerdown", () => { dragging = true; });
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => { dragging = false; });
slider.addEventListener("input", () => {
  box.value = slider.value;
  sliding.start();
});
box.addEventListener("change", () => box.reportValidity() && go(box.valueAsNumber));
box.addEventListener("blur", () => setTimeout(showReplay));
form.addEventListener("submit", (event) => event.preventDefault());
now.addEventListener("click", () => {
  sliding.cancel();
  go(head);
  slider.focus(); // The button is about to be disabled.
});

/** @param {number} seq */
export function setHead(seq) {
  head = seq;
  showReplay();
}

/** Brings the controls up to date, except one that is in use. */
export function showReplay() {
  const { at } = route().params;
  form.classList.toggle("past", Boolean(at));
  now.disabled = !at;
  moment.textContent = `of ${count(head)} · ${!at ? "now" : then.asked === at ? then.text : "the past"}`;
  if (dragging || sliding.pending()) return;
  slider.max = String(head);
  slider.value = at || String(head);
  if (document.activeElement !== box) box.value = at || String(head);
}

/**
 * Returns the end of the batch that a seq means, or undefined for the present.
 * @param {string | undefined} asked
 * @param {AbortSignal} signal
 */
export async function resolve(asked, signal) {
  if (!asked) return void setPast(undefined);
  /** @type {Position} */
  const { seq } = await get("head", { at: asked }, signal);
  /** @type {{time: string}} */
  const record = await get("log", { from: seq, limit: 1 }, signal);
  then = { asked, text: `${time(record.time)} UTC${String(seq) === asked ? "" : `, rounded down to seq ${seq}`}` };
  setPast(record.time);
  showReplay();
  return seq;
}

/**
 * Returns what to show of a task or a mission that was asked for in the past, if it was made only later. Otherwise it throws the error.
 * @param {unknown} error
 * @param {string} path that gives it as it is now
 * @param {"created" | "opened"} made
 * @param {ViewContext} context
 */
export async function notYet(error, path, made, { params: { id }, at, signal }) {
  if (!at || !isRefusal(error, "not_found")) throw error;
  /** @type {{first_seq: number}} */
  const { first_seq: seq } = await get(path, { id }, signal);
  return [h("h1", {}, h("bdi", {}, id)), h("p", { class: "empty" }, `Not yet ${made}. That happens at seq ${count(seq)}. `, h("a", { href: here({ at: undefined }) }, "See it now"))];
}
