// Small charts of what the fleet has done lately. The sums are kept here, and only new records are asked for.
import { explain, get, sleep } from "./api.js";
import { duration, now } from "./clock.js";
import { h, owned, patch, svg } from "./dom.js";
import { count, name, quiet, time } from "./parts.js";
import { here } from "./route.js";

const minute = 60_000;
const ranges = new Map([["1h", { stepMS: minute, steps: 60 }], ["6h", { stepMS: 5 * minute, steps: 72 }], ["24h", { stepMS: 30 * minute, steps: 48 }]]);
const refreshMS = 3000;
const maxCounters = 4;

/** @typedef {{completed: number, failed: number, started: number, waitedMS: number, usage: Map<string, number>}} Sums */

/** @returns {Sums} */
const noSums = () => ({ completed: 0, failed: 0, started: 0, waitedMS: 0, usage: new Map() });

/**
 * What has been read for one range at one point, so that coming back to the view costs only what is new.
 * @type {{key: string, from: number, sums: Map<number, Sums>} | undefined}
 */
let known;

/** Is called when the journal may have been replaced. */
export const forgetActivity = () => { known = undefined; };

/**
 * @param {Map<number, Sums>} all by the start of their interval
 * @param {Interval} interval
 */
function add(all, { start, completed, failed, started, waited_ms: waitedMS, usage = {} }) {
  const sums = all.get(Date.parse(start)) ?? noSums();
  all.set(Date.parse(start), sums);
  sums.completed += completed;
  sums.failed += failed;
  sums.started += started;
  sums.waitedMS += waitedMS;
  for (const [counter, n] of Object.entries(usage)) sums.usage.set(counter, (sums.usage.get(counter) ?? 0) + Number(JSON.stringify(n)));
}

/** @param {number} n */
const amount = (n) => n.toLocaleString("en-US", { notation: n < 100_000 ? "standard" : "compact", maximumSignificantDigits: n < 1000 || n >= 100_000 ? 3 : 5 });

/** @param {number} ms */
const wait = (ms) => ms < 1000 ? `${Math.round(ms)} ms` : ms < minute ? `${(ms / 1000).toFixed(1)}s` : duration(ms);

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * @param {{title: Child, key: string, colour: string, figure: string, values: number[], format: (n: number) => string}} drawn
 * @param {number[]} starts of the intervals
 */
function chart({ title, key, colour, figure, values, format }, starts) {
  const peak = Math.max(...values), height = 40;
  const bars = values.map((value, i) => {
    const tall = Math.max(1.5, height * value / peak);
    return value > 0 && svg("rect", { x: i + 0.1, y: height - tall, width: 0.8, height: tall },
      svg("title", {}, `${time(new Date(starts[i]).toISOString()).slice(11, 16)} UTC: ${format(value)}`));
  });
  return h("figure", { class: `chart ${colour}`, "data-key": key },
    h("figcaption", {}, h("span", { class: "quiet" }, title), h("b", {}, figure), peak > 0 && h("span", { class: "quiet" }, `peak ${format(peak)}`)),
    svg("svg", { viewBox: `0 0 ${values.length} ${height}`, preserveAspectRatio: "none", "aria-hidden": true }, bars));
}

/**
 * @param {Map<number, Sums>} all
 * @param {number[]} starts of the intervals to show
 */
function draw(all, starts) {
  const shown = starts.map((start) => all.get(start) ?? noSums());
  const started = sum(shown.map((s) => s.started)), counters = [...new Set(shown.flatMap((s) => [...s.usage.keys()]))].sort();
  /**
   * @param {string} title
   * @param {string} colour
   * @param {number[]} values
   * @param {(n: number) => string} format
   */
  const totalled = (title, colour, values, format) => chart({ title: name(title), key: title, colour, figure: format(sum(values)), values, format }, starts);
  return [
    h("div", { class: "charts" },
      totalled("Completed", "good", shown.map((s) => s.completed), count),
      totalled("Failed", "bad", shown.map((s) => s.failed), count),
      chart({
        title: "Mean wait to start", key: "wait", colour: "finding", figure: started ? wait(sum(shown.map((s) => s.waitedMS)) / started) : "none",
        values: shown.map((s) => s.started && s.waitedMS / s.started), format: wait,
      }, starts),
      counters.slice(0, maxCounters).map((counter) => totalled(`Usage: ${counter}`, "artifact", shown.map((s) => s.usage.get(counter) ?? 0), amount)),
      !counters.length && chart({ title: "Usage", key: "Usage", colour: "artifact", figure: "none reported", values: [0], format: amount }, starts)),
    quiet(`A bar is ${duration(starts[1] - starts[0])}, and the last is the latest.`, counters.length > maxCounters && ` The command usage has all ${counters.length} counters.`),
  ];
}

/**
 * Reads what is new, and draws the charts.
 * @param {HTMLElement} host
 * @param {{key: string, stepMS: number, steps: number, at?: number}} range
 * @param {AbortSignal} signal
 */
async function update(host, { key, stepMS, steps, at }, signal) {
  if (known?.key !== key) known = { key, from: 0, sums: new Map() };
  const kept = known, since = (Math.floor(now() / stepMS) + 1 - steps) * stepMS;
  // The request reaches into the future, or a record written in the next interval would be passed over for good.
  const period = { since: new Date(since).toISOString(), until: new Date(since + 2 * steps * stepMS).toISOString(), step: `${stepMS}ms`, at };
  for (let more = true; more;) {
    /** @type {{intervals: Interval[], next: number, more: boolean}} */
    const page = await get("activity", { ...period, from: kept.from }, signal);
    if (signal.aborted) return;
    for (const interval of page.intervals) add(kept.sums, interval);
    ({ next: kept.from, more } = page);
  }
  for (const start of kept.sums.keys()) if (start < since) kept.sums.delete(start);
  patch(host, draw(kept.sums, Array.from({ length: steps }, (_, i) => since + i * stepMS)));
}

/**
 * The charts fill themselves in, so that the rest of a view need not wait for a read of the log.
 * @param {ViewContext} context
 */
export function charts({ params, at }) {
  const chosen = ranges.has(params.range) ? params.range : "1h", key = `${chosen} ${at}`;
  return h("section", { "data-key": "Activity" },
    h("header", { class: "heading" }, h("h2", {}, "Activity"), h("nav", { class: "chips task", "aria-label": "Period" },
      [...ranges.keys()].map((range) => h("a", { href: here({ range }), "aria-current": range === chosen && "true" }, range)))),
    owned(key, async (host, signal) => {
      patch(host, quiet("Reading the log…"));
      for (let drawn = false; !signal.aborted && !(drawn && at); await sleep(refreshMS)) {
        if (document.hidden && drawn) continue;
        try {
          await update(host, { stepMS: minute, steps: 60, ...ranges.get(chosen), key, at }, signal);
          drawn = true;
        } catch (error) {
          if (!drawn && !signal.aborted) patch(host, quiet(explain(error)));
        }
      }
    }));
}
