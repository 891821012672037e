// Shows a program's output as a terminal would, within bounds, and keeps its end in view.
import { paint, runs } from "./ansi.js";
import { h, patch } from "./dom.js";
import { plural } from "./parts.js";

const startRows = 100; // are kept, since a run usually says first what it is doing
const endRows = 2000;
const endChars = 256 << 10;
const rowChars = 2000; // A longer line takes several rows.

/** @typedef {{text: string, style: import("./ansi.js").Style, stream: string, element?: HTMLElement, drawn?: boolean}} Row */

export class Terminal {
  element = h("pre", { class: "terminal", tabindex: 0, role: "region", "aria-label": "Output" });
  #gap = h("div", { class: "gap" });
  #omitted = 0;
  /** @type {Row[]} */
  #rows = [];
  /**
   * For each stream, the row that has no line feed yet, or else the style of the next.
   * @type {Map<string, {open?: Row, style: Row["style"]}>}
   */
  #streams = new Map();

  isEmpty() { return this.#rows.length === 0; }

  /**
   * Adds output. It follows the end, unless the user has scrolled away from that.
   * @param {TraceLine[]} lines
   */
  add(lines) {
    const { element } = this, following = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    for (const { stream = "", text } of lines) {
      for (const piece of text.split(/(?<=\n)/)) this.#write(stream, piece);
    }
    this.#trim();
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
      row.element?.remove();
      const state = this.#streams.get(row.stream);
      if (state?.open === row) this.#streams.set(row.stream, { style: runs(row.text, row.style).style });
    }
    this.#omitted += dropped.length;
    if (dropped.length) patch(this.#gap, `${plural(this.#omitted, "line")} left out here. The trace, once there is one, can be downloaded.`);
  }
}
