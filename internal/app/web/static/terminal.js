// Shows a program's output as a terminal would, within bounds, and keeps its end in view.
import { paint, runs } from "./ansi.js";
import { h, patch } from "./dom.js";
import { plural } from "./parts.js";

const startRows = 100; // are kept, since a run usually says first what it is doing
const endRows = 2000;
const endChars = 256 << 10;
const rowChars = 2000; // A longer line takes several rows.

/**
 * A row's `missing` counts the lines after it that the runner or the server has left out.
 * @typedef {{text: string, style: import("./ansi.js").Style, stream: string, missing?: number, element?: HTMLElement, drawn?: boolean}} Row
 */

export class Terminal {
  element = h("pre", { class: "terminal", tabindex: 0, role: "region", "aria-label": "Output" });
  #gap = h("div", { class: "gap" });
  #behind = h("div", { class: "behind" }, "There is more. Scroll to the end to follow it.");
  #omitted = 0;
  /**
   * The elements of rows that have been dropped, and are still on screen.
   * @type {HTMLElement[]}
   */
  #leaving = [];
  /**
   * The number of each stream's latest line.
   * @type {Map<string, number>}
   */
  #numbers = new Map();
  /** @type {Row[]} */
  #rows = [];
  /**
   * For each stream, the row that has no line feed yet, or else the style of the next.
   * @type {Map<string, {open?: Row, style: Row["style"]}>}
   */
  #streams = new Map();

  constructor() {
    this.element.onscroll = () => this.#leaving.length > 0 && this.#draw();
  }

  isEmpty() { return this.#rows.length === 0; }

  /**
   * Adds output. It follows the end, unless the user has scrolled away from that.
   * @param {TraceLine[]} lines
   */
  add(lines) {
    for (const { stream = "", text, number } of lines) {
      if (number) this.#countMissing(stream, number);
      for (const piece of text.split(/(?<=\n)/)) this.#write(stream, piece);
    }
    this.#trim();
    this.#draw();
  }

  /**
   * @param {string} stream
   * @param {number} number of its next line
   */
  #countMissing(stream, number) {
    const last = this.#rows.at(-1), missing = number - (this.#numbers.get(stream) ?? 0) - 1;
    if (last && missing > 0) last.missing = (last.missing ?? 0) + missing;
    this.#numbers.set(stream, number);
  }

  /** Brings the screen up to date, unless that would take rows away from a user who has scrolled back to read them. */
  #draw() {
    const { element } = this, following = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    if (!following && this.#leaving.length > 0) {
      if (!this.#behind.isConnected) element.append(this.#behind);
      return;
    }
    for (const gone of [this.#behind, ...this.#leaving.splice(0)]) gone.remove();
    if (this.#omitted) patch(this.#gap, `${plural(this.#omitted, "line")} left out here. The trace, once there is one, can be downloaded.`);
    for (const [i, row] of this.#rows.entries()) {
      if (i === startRows && this.#omitted && !this.#gap.isConnected) this.#rows[i - 1].element?.after(this.#gap);
      if (row.drawn) continue;
      row.element ??= element.appendChild(h("div", { class: row.stream === "stderr" && "stderr" }));
      row.element.replaceChildren(...h("div", {}, runs(row.text.replace(/\r+$/, ""), row.style).found.map(paint)).childNodes);
      row.drawn = true;
    }
    if (following) element.scrollTop = element.scrollHeight;
  }

  /**
   * @param {string} stream
   * @param {string} text has a line feed only at its end
   */
  #write(stream, text) {
    const state = this.#streams.get(stream) ?? { style: {} };
    this.#streams.set(stream, state);
    if (!state.open) this.#rows.push(state.open = { text: "", style: state.style, stream });
    let row = state.open;
    const ends = text.endsWith("\n");
    row.text += ends ? text.slice(0, -1) : text;
    row.drawn = false;
    // What follows a carriage return takes the place of the line, as in a progress bar.
    const restart = row.text.includes("\r") ? row.text.replace(/\r+$/, "").lastIndexOf("\r") + 1 : 0;
    if (restart) [row.style, row.text] = [runs(row.text.slice(0, restart), row.style).style, row.text.slice(restart)];
    while (row.text.length > rowChars) {
      // eslint-disable-next-line no-control-regex
      const kept = row.text.slice(0, rowChars).replace(/\x1b(\[[0-?]{0,40})?$|[\ud800-\udbff]$/, "");
      const next = { text: row.text.slice(kept.length), style: runs(kept, row.style).style, stream };
      row.text = kept;
      this.#rows.push(row = next);
    }
    state.open = ends ? undefined : row;
    if (ends) state.style = runs(row.text, row.style).style;
  }

  /** Drops rows from the middle. */
  #trim() {
    let from = this.#rows.length, room = endChars;
    while (from > startRows && this.#rows.length - from < endRows && room > 0) room -= this.#rows[--from].text.length;
    const dropped = this.#rows.splice(startRows, Math.max(0, from - startRows));
    for (const row of dropped) {
      if (row.element) this.#leaving.push(row.element);
      this.#omitted += 1 + (row.missing ?? 0);
      const state = this.#streams.get(row.stream);
      if (state?.open === row) this.#streams.set(row.stream, { style: runs(row.text, row.style).style });
    }
  }
}
