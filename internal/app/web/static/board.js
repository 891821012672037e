// The task board: a column for each state, or one listing in pages.
import { get } from "./api.js";
import { retrySelection, selectBox } from "./controls.js";
import { h } from "./dom.js";
import { age, askingStates, count, cut, empty, erased, hue, isGenerated, latestFirst, name, pager, quiet, tag, taskTitle } from "./parts.js";
import { here, to } from "./route.js";

const columnSize = 12;
const pageSize = 60;
const maxDescription = 160;
// These have a column even when it is empty, so that the board keeps its shape as work flows.
const always = ["created", "working", "completed"];
// A state of a user's machine comes at the gap.
const order = ["created", "submitted", "working", "input-required", "auth-required", "", "completed", "failed", "canceled", "rejected"];
// A card in one of these states has its reason.
const explained = [...askingStates, "failed", "canceled", "rejected"];

/** @param {string} state */
const rank = (state) => order.indexOf(order.includes(state) ? state : "");

/**
 * @param {Task} task
 * @param {boolean} stated is set if nothing around it gives its state
 */
function card(task, stated) {
  const { work } = task, described = isGenerated(task.id) && task.description;
  return h("a", { class: `card ${hue(task.state)}`, href: to("task", { id: task.id }), "data-key": task.id },
    h("b", { class: described ? "described" : undefined }, taskTitle(task)),
    !described && h("p", { dir: "auto" }, task.description_erased_by ? erased(task.description_erased_by) : cut(task.description, maxDescription)),
    explained.includes(task.state) && task.reason && h("p", { class: "reason", dir: "auto" }, cut(task.reason, maxDescription)),
    h("div", { class: "marks quiet" },
      h("span", {}, name(task.from), task.to && [" → ", name(task.to)]),
      age(task.updated_at),
      stated && tag(task.state),
      task.priority < 2 && tag(`priority ${task.priority}`, "bad"),
      work?.held && tag("held"),
      work && work.attempts > 1 && tag(`attempt ${work.attempts}`, "finding"),
      work?.retried_as && tag("retried"),
      work?.mission && tag("mission", "mission"),
      task.imported && tag("imported"),
      task.finding_count && tag(`findings: ${task.finding_count}`, "finding")));
}

/**
 * @param {Params} filters
 * @param {ViewContext} context
 */
async function listing(filters, { params: { state, page: after, page_time: afterTime }, at, signal }) {
  // A link from before listings went by the latest change has a page with no time. It goes on in its own order.
  const ordered = after && !afterTime ? { after } : { ...latestFirst, after, after_time: afterTime };
  /** @type {TaskPage} */
  const page = await get("tasks", { ...filters, ...ordered, state, at, explain: !state || explained.includes(state), limit: pageSize }, signal);
  const cards = page.tasks.map((task) => h("div", { "data-key": task.id }, selectBox(task), card(task, !state)));
  return [cards.length ? retrySelection(page.tasks, h("div", { class: "cards" }, cards)) : empty("No task matches."), pager(page.next, { time: page.next_time })];
}

/** @type {View} */
export const board = {
  title: "Tasks",
  filters: [
    { name: "search", label: "Search", kind: "search", hint: "words of an id, agent or description" },
    { name: "text", label: "Exact text", kind: "search", rare: true },
    { name: "agent", label: "Agent", kind: "agent", hint: "from or to" },
    { name: "metadata", label: "Metadata", kind: "search", hint: "key=value" },
    { name: "parent", label: "Children of", kind: "search", rare: true },
    { name: "needs", label: "Dependents of", kind: "search", rare: true },
    { name: "pending", label: "Open only", kind: "checkbox" },
    { name: "unresolved", label: "Unresolved failures", kind: "checkbox" },
    { name: "pruned", label: "Pruned", kind: "checkbox" },
  ],
  async draw(context) {
    const { params: { search, text, agent, metadata, parent, needs, pending, unresolved, pruned, state }, at, signal } = context;
    const heading = h("h1", { class: "unseen" }, "Tasks");
    if (metadata && !metadata.includes("=")) return [heading, empty("Give the metadata as key=value.")];
    const filters = { search: search?.trim(), text, agent, metadata, parent, needs, pending, unresolved, pruned };
    const filtered = Object.values(filters).some(Boolean);
    /** @type {Status} */
    const status = await get("status", { at }, signal);
    const counts = new Map(Object.entries(status.tasks).filter(([, n]) => n > 0));
    const states = [...new Set([...always, ...counts.keys()])].sort((a, b) => rank(a) - rank(b));
    const chips = h("nav", { class: "chips", "aria-label": "States" }, ["", ...states].map((s) =>
      h("a", { class: hue(s), href: here({ state: s, page: undefined, page_time: undefined }), "data-key": s, "aria-current": s === (state ?? "") && "true" },
        s || "all", " ", !filtered && h("b", {}, count(s ? counts.get(s) ?? 0 : [...counts.values()].reduce((a, b) => a + b, 0))))));

    if (state || pruned || unresolved || parent || needs) return [heading, chips, await listing(filters, context)];
    const columns = await Promise.all(states.map(async (s) => {
      /** @type {TaskPage} */
      const page = counts.has(s) ? await get("tasks", { ...filters, ...latestFirst, state: s, at, explain: explained.includes(s), limit: columnSize }, signal) : { tasks: [] };
      const total = filtered ? `${page.tasks.length}${page.next ? "+" : ""}` : count(counts.get(s) ?? 0);
      return h("section", { class: `column ${hue(s)}`, "data-key": s },
        h("h2", {}, s, " ", h("span", { class: "quiet" }, total)),
        page.tasks.length ? page.tasks.map((task) => card(task, false)) : quiet(filtered ? "None matches." : "None."),
        page.next && h("a", { class: "more", href: here({ state: s }) }, "Show all"));
    }));
    return [heading, chips, h("div", { class: "board", "data-key": "board" }, columns)];
  },
};
