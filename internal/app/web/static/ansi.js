// Turns a terminal's escape sequences into styles. Those that move the cursor, set a title or make a link are dropped.
import { h } from "./dom.js";

/** @typedef {{color?: string, background?: string, bold?: boolean, dim?: boolean, italic?: boolean, underline?: boolean, inverse?: boolean}} Style */

// The groups are the parameters and the last byte of a control sequence. One at the very end may be unfinished.
// eslint-disable-next-line no-control-regex
const sequence = /\x1b(?:\[([0-?]*)[ -/]*([@-~]|$)|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-~]|[=>78]|$)/g;

/** @param {number} n one of xterm's 256 colours */
function indexed(n) {
  if (n < 16) return `var(--ansi-${n})`;
  const levels = [36, 6, 1].map((unit) => Math.floor((n - 16) / unit) % 6).map((level) => level && 55 + 40 * level);
  return `rgb(${(n < 232 ? levels : Array(3).fill(8 + 10 * (n - 232))).join(" ")})`;
}

/**
 * Takes a colour from the parameters after 38 or 48.
 * @param {number[]} rest
 */
const takeColour = (rest) => rest.shift() === 5 ? indexed(rest.shift() ?? 0) : `rgb(${rest.splice(0, 3).join(" ")})`;

/** @type {Record<number, Style>} */
const switches = {
  1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true },
  22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false }, 27: { inverse: false },
  39: { color: undefined }, 49: { background: undefined },
};

/**
 * Applies the parameters of a sequence that selects a graphic rendition.
 * @param {Style} style
 * @param {string} parameters
 */
function select(style, parameters) {
  // In the spelling with colons, an RGB colour may have a colour space, and an underline a shape.
  const rest = parameters.replace(/\b([345]8:2):\d*(?=(:\d*){3})/g, "$1").replace(/(?<=^|;)4:(\d)/g, (_, shape) => shape === "0" ? "24" : "4").split(/[;:]/).map(Number);
  for (let n = rest.shift(); n !== undefined; n = rest.shift()) {
    const tens = n - n % 10, basic = n % 10 < 8;
    if (n === 0) style = {};
    else if (n === 38) style = { ...style, color: takeColour(rest) };
    else if (n === 48) style = { ...style, background: takeColour(rest) };
    else if (n === 58) takeColour(rest); // that of underlines
    else if (basic && (tens === 30 || tens === 90)) style = { ...style, color: indexed(n % 10 + (tens === 90 ? 8 : 0)) };
    else if (basic && (tens === 40 || tens === 100)) style = { ...style, background: indexed(n % 10 + (tens === 100 ? 8 : 0)) };
    else style = { ...style, ...switches[n] };
  }
  return style;
}

/**
 * Splits text into runs of one style, and gives the style in which it ends.
 * @param {string} text
 * @param {Style} style in which it starts
 */
export function runs(text, style) {
  /** @type {{text: string, style: Style}[]} */
  const found = [];
  let from = 0;
  for (const match of text.matchAll(sequence)) {
    if (match.index > from) found.push({ text: text.slice(from, match.index), style });
    if (match[2] === "m") style = select(style, match[1]);
    from = match.index + match[0].length;
  }
  if (from < text.length) found.push({ text: text.slice(from), style });
  return { found, style };
}

/**
 * @param {{text: string, style: Style}} run
 */
export function paint({ text, style: { color, background, inverse, ...marks } }) {
  const classes = Object.entries(marks).flatMap(([mark, on]) => on ? [mark] : []).join(" ");
  if (!color && !background && !inverse && !classes) return text;
  const span = h("span", { class: classes || undefined }, text);
  // The content security policy allows these properties, though not the attribute style.
  span.style.color = (inverse ? background ?? "var(--screen)" : color) ?? "";
  span.style.backgroundColor = (inverse ? color ?? "var(--ansi-7)" : background) ?? "";
  return span;
}
