// The views that may read much of the log, and so run only when they are asked for.
import { get } from "./api.js";
import { h, part } from "./dom.js";
import { count, empty, pager, pairs, quiet, section, size } from "./parts.js";
import { entries, pageSize, timeline } from "./timeline.js";

/**
 * @param {string} title
 * @param {string} again the label of the button, which screen.js answers
 */
const heading = (title, again) => h("header", { class: "heading" }, h("h1", {}, title), h("button", { id: "again" }, again));

/** @type {View} */
export const findings = {
  title: "Findings",
  costly: true,
  async draw({ params, at, signal }) {
    /** @type {number} */
    const upTo = at ?? (await get("head", {}, signal)).seq;
    /** @type {{findings: Entry[], next?: number}} */
    const page = await get("findings", { at: upTo, from: params.page, limit: pageSize }, signal);
    return [
      heading("Findings", "Look again"),
      quiet(`These are legal, but deserve a look. They are from the records up to seq ${count(upTo)}.`),
      page.findings.length ? entries(page.findings, true) : empty("There are none."),
      pager(page.next),
    ];
  },
};

/**
 * The timeline of the whole journal, where a finding that is of no task or mission leads.
 * @type {View}
 */
export const log = {
  title: "The journal",
  under: "findings",
  costly: true,
  draw: async (context) => [heading("The journal", "Look again"), await timeline({}, context)],
};

/**
 * Keeps the last verdict in sight in every view.
 * @param {Verdict} [verdict]
 */
export function showVerdict(verdict) {
  const mark = part("verified", HTMLElement);
  mark.className = `tag ${!verdict ? "other" : verdict.ok ? "good" : "bad"}`;
  mark.textContent = !verdict ? "not verified" : verdict.ok ? `verified to seq ${count(verdict.head.seq)}` : "verification failed";
}

/**
 * @param {string} title
 * @param {string[]} items
 */
const list = (title, items) => h("div", {}, h("h3", {}, title), h("ul", {}, (items.length ? items : ["nothing"]).map((item) => h("li", {}, item))));

/** @param {Status} status */
const condition = (status) => section("The journal",
  quiet(h("code", {}, status.id)),
  pairs("figures", [
    ["Records", count(status.head.seq)],
    ["Log", size(status.log_bytes)],
    ["Segments", count(status.segments)],
    ["Snapshot at seq", status.snapshot_seq ? count(status.snapshot_seq) : "none"],
    ["Pruned tasks", count(status.pruned)],
  ]),
  status.attention.map((text) => h("p", { class: "notice finding" }, text)));

/** @type {View} */
export const verify = {
  title: "Verification",
  costly: true,
  present: true,
  async draw({ signal }) {
    /** @type {Verdict} */
    const v = await get("verify", {}, signal);
    showVerdict(v);
    // A damaged journal may have no status to give, and its verdict matters all the more.
    /** @type {Status | undefined} */
    const status = await get("status", {}, signal).catch(() => undefined);
    return [
      heading("Verification", "Verify again"),
      h("section", { class: `verdict ${v.ok ? "good" : "bad"}` },
        h("h2", {}, v.ok ? "Verification passed" : "Verification FAILED"),
        v.problems.map((problem) => h("p", {}, h("b", {}, "Problem: "), problem.message)),
        h("div", { class: "columns" }, list("Checked", v.checked), list("Not checked", v.unchecked)),
        v.notes.map((note) => h("p", {}, `Note: ${note}`)),
        v.head.seq > 0 && quiet(`The last record that passed is seq ${v.head.seq}, with the hash `, h("code", {}, v.head.hash), ". This is the server's word on its own files.")),
      status && condition(status),
    ];
  },
};
