// Records told as sentences, by the server, as in the audit report.
import { get } from "./api.js";
import { h } from "./dom.js";
import { count, cut, empty, erased, name, pager, section, table, tag, time } from "./parts.js";
import { route, to } from "./route.js";

export const pageSize = 100;
const maxText = 2000;

/** @param {Entry} entry */
function actor(entry) {
  const title = entry.token && `by the token ${entry.token}`;
  const mark = h("span", { class: `tag ${entry.attribution === "authenticated" ? "good" : "other"}`, title }, entry.attribution);
  return [name(entry.actor), entry.attribution !== "self-declared" && [" ", mark]];
}

/** @param {string} text */
const quote = (text) => [
  h("blockquote", {}, cut(text, maxText)),
  text.length > maxText && h("details", {}, h("summary", {}, `All ${count(text.length)} characters`), h("blockquote", {}, text)),
];

/** @param {Entry} entry */
const what = (entry) => [
  entry.kind && [tag(entry.kind, "finding"), " "], entry.sentence, entry.why && ` (${entry.why})`,
  entry.erased ? [" ", erased(entry.erased_by)] : entry.text && quote(entry.text),
];

/**
 * Links to a record in the timeline of its task or its mission, or else in that of the journal.
 * @param {Entry} entry
 */
function about({ seq, stream, task, mission }) {
  const [view, id] = task && !stream.startsWith("mission/") ? ["task", task] : mission ? ["mission", mission] : ["log"];
  return h("a", { href: to(view, { id, seq }) }, id ? name(id) : `seq ${seq}`);
}

/**
 * @param {Entry[]} rows
 * @param {boolean} linked to their tasks and missions
 */
export function entries(rows, linked) {
  /** @type {Column<Entry>[]} */
  const columns = [
    ["Seq", (e) => e.seq, "number"],
    ["Time, UTC", (e) => time(e.occurred ?? e.time), "time"],
    ["Actor, self-declared unless marked", actor, "actor"],
    ["What", what],
  ];
  if (linked) columns.push(["About", about, "about"]);
  return h("div", { class: "entries" }, table(rows, (e) => e.seq, columns, (e) => String(e.seq) === route().params.seq));
}

/**
 * Draws a page of a timeline, with its findings marked. By default that is the page with the record that the link names.
 * @param {{task?: string, mission?: string}} subject with neither, the whole journal
 * @param {ViewContext} context
 */
export async function timeline(subject, { params, at, signal }) {
  const whole = !subject.task && !subject.mission, marked = Number(params.seq);
  const query = { ...subject, at, from: params.page ?? (whole && params.seq), limit: pageSize };
  /** @type {{entries: Entry[], next?: number}} */
  let page = await get("timeline", query, signal);
  if (!query.from && marked >= (page.next ?? Infinity)) {
    query.from = params.seq;
    page = await get("timeline", query, signal);
  }
  /** @type {{findings: Entry[]}} */
  const { findings } = await get("findings", query, signal);
  const found = new Map(findings.map((finding) => [finding.seq, finding]));
  const rows = page.entries.map((entry) => found.get(entry.seq) ?? entry);
  return section("Timeline", rows.length ? entries(rows, whole) : empty("There are no records on this page."), pager(page.next, { later: Boolean(query.from) }));
}
