// The small things that several views show, in the audit report's look.
import { ago } from "./clock.js";
import { h } from "./dom.js";
import { here, route, to } from "./route.js";

/** @param {number} n */
export const count = (n) => n.toLocaleString("en-US");

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {string} text in RFC 3339 and UTC, as the server gives it */
export const time = (text) => text.slice(0, 19).replace("T", " ");

/** @param {string} text a time */
export const age = (text) => h("time", { datetime: text, title: `${time(text)} UTC` }, ago(text));

/** The parameters of a listing of tasks that starts with the latest change. */
export const latestFirst = { sort: "updated", newest: true };

/** The states in which a task waits for a person. */
export const askingStates = ["input-required", "auth-required"];

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

/**
 * @param {string} text
 * @param {number} limit
 */
export const cut = (text, limit) => text.length > limit ? `${text.slice(0, limit).replace(/[\ud800-\udbff]$/, "")} […]` : text;

const hues = new Map(Object.entries({
  good: ["completed", "landed", "succeeded"],
  bad: ["failed", "canceled", "rejected", "expired"],
  finding: ["input-required", "auth-required", "needs_input", "paused", "awaiting", "blocked", "backing_off", "awaiting_children", "scheduled", "inbox_paused", "at_limit", "revising", "landing"],
  task: ["working", "claimed", "started", "held", "executing"],
  mission: ["judging", "dispatching", "gate", "review", "merge-wait"],
}).flatMap(([colour, states]) => states.map((state) => [state, colour])));

/** @param {string} state */
export const hue = (state) => hues.get(state) ?? "other";

/**
 * @param {string} text
 * @param {string} colour
 */
export const tag = (text, colour = hue(text)) => h("span", { class: `tag ${colour}` }, text);

/** @param {string} text chosen by a user, and perhaps written from right to left */
export const name = (text) => h("bdi", {}, text);

/** @param {number} [by] the seq of the record that erased some text */
export const erased = (by) => [tag("text erased"), Boolean(by) && h("span", { class: "quiet" }, ` by the record at seq ${by}`)];

/**
 * Shows a command as it would be typed in a POSIX shell, so that it reads as the command that it is.
 * @param {string[]} words
 */
export const command = (words) => h("code", {}, words.map((word) => /^[\w/.@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`).join(" "));

/**
 * Says how a program ended. The status of one that was stopped for its time says nothing of its work.
 * @param {number} status
 * @param {boolean} [timedOut]
 */
export const ending = (status, timedOut) => tag(timedOut ? "timed out" : `exit status ${status}`, status ? "bad" : "good");

/** @param {string} hash */
export const digest = (hash) => h("code", { title: hash }, hash.slice(0, 12));

/**
 * @param {"task" | "mission"} view
 * @param {string} id
 */
export const link = (view, id) => h("a", { href: to(view, { id }) }, name(id));

/**
 * Reports whether an id is a UUID, as a default one is, and so says nothing to a person.
 * @param {string} id
 */
export const isGenerated = (id) => /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id);

const maxTitle = 120;

/** @param {{id: string, description?: string}} task */
export const taskTitle = ({ id, description }) => name(isGenerated(id) && description ? cut(description.trim().replace(/\s+/g, " "), maxTitle) : id);

/** @param {{id: string, description?: string}} task */
export const taskLink = (task) => h("a", { href: to("task", { id: task.id }) }, taskTitle(task));

/** @param {Pause} pause */
export const describePause = (pause) => [pause.all ? "All were paused by " : "Paused by ", name(pause.actor), " ", age(pause.time), pause.reason && [": ", name(cut(pause.reason, 500))]];

/** @param {Child[]} text */
export const quiet = (...text) => h("p", { class: "quiet" }, text);

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty", "data-key": "empty" }, text);

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const section = (title, ...content) => h("section", { "data-key": title }, h("h2", {}, title), content);

/**
 * Lists named values, without those that are absent.
 * @param {"facts" | "figures"} look
 * @param {[string, Child][]} values
 */
export const pairs = (look, values) => h("dl", { class: look }, values.map(([term, value]) =>
  Boolean(value || value === 0) && h("div", { "data-key": term }, h("dt", {}, term), h("dd", {}, value))));

/**
 * Makes a table, whose rows become blocks where there is no room for its columns.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => boolean} [isMarked]
 */
export const table = (rows, key, columns, isMarked) => h("div", { class: "scroll" }, h("table", {},
  h("thead", {}, h("tr", {}, columns.map(([head, , look]) => h("th", { scope: "col", class: look === "number" && look }, head)))),
  h("tbody", {}, rows.map((row) => h("tr", { "data-key": key(row), ...isMarked?.(row) && { class: "marked", "aria-current": true } },
    columns.map(([head, cell, look]) => h("td", { class: look, "data-label": head }, cell(row))))))));

/**
 * @param {string | number | undefined} next the server's cursor
 * @param {{param?: string, time?: string, later?: boolean}} how param holds the cursor, and time goes with it; later is set past the first page
 */
export function pager(next, { param = "page", time: nextTime, later = Boolean(route().params[param]) } = {}) {
  return Boolean(next || later) && h("nav", { class: "pager", "aria-label": "Pages" },
    later && h("a", { href: here({ [param]: undefined, page_time: undefined, seq: undefined }), "data-key": "first" }, "First page"),
    Boolean(next) && h("a", { href: here({ [param]: next, page_time: nextTime }), "data-key": "next", rel: "next" }, "Next page"));
}
