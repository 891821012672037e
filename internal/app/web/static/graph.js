// Draws a task between its needs and its dependents, below its parent and above its children.
import { get } from "./api.js";
import { h } from "./dom.js";
import { count, hue, name, section, taskLink, taskTitle } from "./parts.js";
import { to } from "./route.js";

/** @param {Task} task */
const node = (task) => h("li", { class: hue(task.state), "data-key": task.id },
  h("a", { class: "node", href: to("task", { id: task.id }), title: task.description },
    h("b", {}, taskTitle(task)), h("span", {}, h("em", {}, task.state), task.to && [" · ", name(task.to)])));

/** @param {GraphGroup} group */
const total = (group) => Object.values(group.states).reduce((a, b) => a + b, 0);

/**
 * Draws the first few tasks of one kind. One more node stands for them all, with their number in each state.
 * @param {string} kind
 * @param {GraphGroup} group
 * @param {string} [all] a link to a listing of them
 */
function branch(kind, group, all) {
  const n = total(group), counted = `${count(n)}${group.more ? "+" : ""}`;
  const sums = [h("b", {}, `All ${counted}`), Object.entries(group.states).map(([state, k]) => h("span", { class: hue(state) }, h("em", {}, `${count(k)} ${state}`)))];
  return n > 0 && h("div", { class: kind.toLowerCase(), "data-key": kind, role: "group", "aria-label": kind },
    h("h3", {}, kind, n > 1 && h("span", { class: "quiet" }, ` ${counted}`)),
    h("ul", {}, group.tasks.map(node), n > group.tasks.length && h("li", { class: "other" }, all ? h("a", { class: "node rest", href: all }, sums) : h("div", { class: "node rest" }, sums))));
}

/**
 * @param {Task} task
 * @param {Task} present the same task as it is now
 * @param {ViewContext} context
 */
export async function graph(task, present, { at, signal }) {
  const { id } = task, needs = task.work?.needs ?? [];
  /** @param {Graph} g */
  const isEmpty = (g) => Object.values(g).every((group) => total(group) === 0);
  /** @type {Graph} */
  let g = await get("tasks/-/graph", { id }, signal);
  // The graph of the past costs a replay, which a task with no relatives is spared. A retry and pruning take relatives away.
  const hadRelatives = needs.length > 0 || task.children || present.work?.retried_as || present.pruned;
  if (at && (hadRelatives || !isEmpty(g))) g = await get("tasks/-/graph", { id, at }, signal);
  return !isEmpty(g) && section("Related tasks",
    h("div", { class: "graph" },
      branch("Parent", g.parent),
      branch("Needs", g.needs),
      h("div", { class: `centre ${hue(task.state)}`, "data-key": "centre" }, h("div", { class: "node" }, h("b", {}, taskTitle(task)), h("span", {}, h("em", {}, task.state)))),
      branch("Dependents", g.dependents, to("tasks", { needs: id })),
      branch("Children", g.children, to("tasks", { parent: id }))),
    needs.length > g.needs.tasks.length && h("details", {}, h("summary", {}, `All ${count(needs.length)} needs`), h("p", { class: "prose" }, needs.map((need, i) => [i > 0 && ", ", taskLink({ id: need })]))));
}
