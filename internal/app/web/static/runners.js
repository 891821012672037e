// Who holds what, and on what lease. The server's clock judges a lease, not the browser's.
import { get } from "./api.js";
import { pauseButton } from "./controls.js";
import { h } from "./dom.js";
import { age, count, describePause, empty, latestFirst, name, pairs, quiet, section, table, tag, taskLink, time } from "./parts.js";
import { to } from "./route.js";
import { process } from "./task.js";

const limit = 250;

/** @param {Why} why */
const titled = (why) => taskLink({ ...why.task, description: why.description });

/** @param {Why[]} held */
const leases = (held) => table(held, (w) => w.task.id, [
  ["Task", titled, "actor"],
  ["Attempt", (w) => w.claim && [w.claim.attempt, " ", w.lapsed ? tag("lapsed", "bad") : tag(w.claim.state)], "time"],
  ["Runner", (w) => w.claim && name(w.claim.runner)],
  ["Inbox", (w) => h("a", { href: to("runners", { agent: w.task.to }) }, name(w.task.to))],
  ["Process", (w) => process(w.claim)],
  ["Claimed", (w) => w.claim && age(w.claim.claimed_at), "time"],
  ["Lease ends, UTC", (w) => w.claim && time(w.claim.expires), "time"],
  ["Lease", (w) => w.reason],
]);

/** @param {Why[]} waiting */
const queue = (waiting) => table(waiting, (w) => w.task.id, [
  ["Task", titled, "actor"],
  ["Standing", (w) => tag(w.standing)],
  ["Priority", (w) => w.task.priority],
  ["Changed", (w) => age(w.task.updated_at), "time"],
  ["Why", (w) => w.reason],
]);

/**
 * Returns the tasks of an agent that wait for an answer, which a listing of its inbox leaves out.
 * @param {string} agent
 * @param {ViewContext} context
 * @returns {Promise<{tasks: Why[], more: boolean}>}
 */
async function asking(agent, { at, signal }) {
  /** @type {TaskPage} */
  const page = await get("tasks", { ...latestFirst, agent, pending: true, state: "input-required", explain: true, at, limit }, signal);
  return { tasks: page.tasks.map((task) => ({ task, standing: "needs_input", reason: task.reason ?? "", description: task.description })), more: Boolean(page.next) };
}

/** @type {View} */
export const runners = {
  title: "Runners",
  ticks: true,
  filters: [{ name: "agent", label: "Inbox", kind: "agent", hint: "an agent's name, to see what waits too" }],
  async draw(context) {
    const { params: { agent }, at, signal } = context;
    /** @type {[{tasks: Why[], more: boolean, inboxes?: Inbox[]}, Status | undefined, {tasks: Why[], more: boolean}]} */
    const [page, status, asks] = await Promise.all([
      get("inbox", { agent, at, limit, describe: true }, signal),
      agent ? undefined : get("status", { at }, signal),
      agent ? asking(agent, context) : { tasks: [], more: false },
    ]);
    const inboxes = (status ?? page).inboxes ?? [], pause = agent ? inboxes[0].pause : status?.pause;
    /** @param {(inbox: Inbox) => number} of */
    const total = (of) => count(inboxes.reduce((n, inbox) => n + of(inbox), 0));
    // A renewal must not move a row, so they go by their claims and not by their leases.
    const held = page.tasks.filter((w) => w.standing === "held").sort((a, b) => Number(b.lapsed ?? 0) - Number(a.lapsed ?? 0) || (b.claim?.seq ?? 0) - (a.claim?.seq ?? 0));
    const waiting = [...asks.tasks, ...page.tasks.filter((w) => w.standing !== "held")];
    return [
      h("header", { class: "heading" }, h("h1", {}, agent ? ["The inbox of ", name(agent)] : "Runners"), pauseButton(agent, pause)),
      pause && h("p", { class: "notice finding" }, describePause(pause)),
      // Runners may share a login, and a process may run several attempts. So it is the live leases that are counted.
      pairs("figures", [
        ["At work", total((inbox) => inbox.held - inbox.lapsed)],
        ["Lapsed", total((inbox) => inbox.lapsed)],
        ["Ready", total((inbox) => inbox.ready)],
        ["Asking", total((inbox) => inbox.needs_input)],
        ["Blocked or delayed", total((inbox) => inbox.blocked + inbox.scheduled + inbox.backing_off)],
      ]),
      (page.more || asks.more) && quiet(`Only the first ${limit} of each kind are listed.`),
      section("Leases", held.length ? leases(held) : empty("No runner holds a task.")),
      agent && section("Waiting", waiting.length ? queue(waiting) : empty("Nothing waits in this inbox.")),
    ];
  },
};
