// Shows a patch in the unified format. It hides nothing: a line that is not understood is shown as it is.
import { h } from "./dom.js";
import { count, plural, quiet } from "./parts.js";

const maxLines = 20_000;
const hunkHeader = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;

/** @param {string} text */
export const isPatch = (text) => /^(diff --git |--- .*\r?\n\+\+\+ .*\r?\n@@ )/m.test(text);

/** @param {string} text */
export function diff(text) {
  // A carriage return ends a line in some languages. So it is spelled out, unless every line ends in one.
  const lineEnd = /(^|[^\r])\n/.test(text) ? "\n" : "\r\n";
  const lines = text.split(lineEnd).map((line) => line.replaceAll("\r", "\\r"));
  if (lines.at(-1) === "") lines.pop();
  const totals = { added: 0, removed: 0 };
  // A hunk's header counts its lines. Only that tells a removed "-- x" from the "--- x" that starts a file.
  let before = 0, after = 0, beforeLeft = 0, afterLeft = 0;
  /**
   * @param {string} line
   * @returns {[kind: string, before?: number, after?: number]}
   */
  function classify(line) {
    const mark = line[0] ?? " "; // Editors strip the space of an empty line.
    const old = beforeLeft > 0 && (mark === "-" || mark === " "), fresh = afterLeft > 0 && (mark === "+" || mark === " ");
    if (old) beforeLeft--;
    if (fresh) afterLeft--;
    if (old && fresh) return ["same", before++, after++];
    if (old || fresh) totals[old ? "removed" : "added"]++;
    if (old) return ["removed", before++];
    if (fresh) return ["added", undefined, after++];
    const hunk = hunkHeader.exec(line);
    if (hunk) [before, beforeLeft, after, afterLeft] = hunk.slice(1).map((digits) => Number(digits ?? 1));
    return [hunk ? "hunk" : /^(diff |--- |\+\+\+ )/.test(line) ? "file" : "other"];
  }
  const rows = lines.slice(0, maxLines).map((line) => {
    const [kind, left, right] = classify(line);
    return h("div", { class: kind }, h("i", { "data-before": left, "data-after": right }), h("span", {}, line));
  });
  return [
    quiet(`${plural(totals.added, "line")} added and ${count(totals.removed)} removed.`),
    h("pre", { class: "diff", tabindex: 0 }, rows),
    lines.length > maxLines && h("p", { class: "notice finding" }, `Only the first ${count(maxLines)} lines are shown and counted. Download it to read the rest.`),
  ];
}
