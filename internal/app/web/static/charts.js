// Small charts of what the fleet has done lately.
import { explain, get, sleep } from "./api.js";
import { duration } from "./clock.js";
import { h, owned, patch, svg } from "./dom.js";
import { count, name, quiet, time } from "./parts.js";
import { here } from "./route.js";

const minute = 60_000;
const ranges = new Map([["1h", { step: "1m", steps: 60 }], ["6h", { step: "5m", steps: 72 }], ["24h", { step: "30m", steps: 48 }]]);
const refreshMS = 3000;
const maxCounters = 4;

/** @param {number} n */
const amount = (n) => n.toLocaleString("en-US", { notation: n < 100_000 ? "standard" : "compact", maximumSignificantDigits: n < 1000 || n >= 100_000 ? 3 : 5 });

/** @param {number} ms */
const wait = (ms) => ms < 1000 ? `${Math.round(ms)} ms` : ms < minute ? `${(ms / 1000).toFixed(1)}s` : duration(ms);

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/**
 * @param {{title: Child, key: string, colour: string, figure: string, values: number[], format: (n: number) => string}} drawn
 * @param {Interval[]} intervals
 */
function chart({ title, key, colour, figure, values, format }, intervals) {
  const peak = Math.max(...values), height = 40;
  const bars = values.map((value, i) => {
    const tall = Math.max(1.5, height * value / peak);
    return value > 0 && svg("rect", { x: i + 0.1, y: height - tall, width: 0.8, height: tall },
      svg("title", {}, `${time(intervals[i].start).slice(11, 16)} UTC: ${format(value)}`));
  });
  return h("figure", { class: `chart ${colour}`, "data-key": key },
    h("figcaption", {}, h("span", { class: "quiet" }, title), h("b", {}, figure), peak > 0 && h("span", { class: "quiet" }, `peak ${format(peak)}`)),
    svg("svg", { viewBox: `0 0 ${values.length} ${height}`, preserveAspectRatio: "none", "aria-hidden": true }, bars));
}

/** @param {Interval[]} intervals */
function draw(intervals) {
  const started = sum(intervals.map((i) => i.started)), usage = intervals.map((i) => new Map(Object.entries(i.usage ?? {})));
  const counters = [...new Set(usage.flatMap((reported) => [...reported.keys()]))].sort();
  /**
   * @param {string} title
   * @param {string} colour
   * @param {number[]} values
   * @param {(n: number) => string} format
   */
  const totalled = (title, colour, values, format) => chart({ title: name(title), key: title, colour, figure: format(sum(values)), values, format }, intervals);
  return [
    h("div", { class: "charts" },
      totalled("Completed", "good", intervals.map((i) => i.completed), count),
      totalled("Failed", "bad", intervals.map((i) => i.failed), count),
      chart({
        title: "Mean wait to start", key: "wait", colour: "finding", figure: started ? wait(sum(intervals.map((i) => i.waited_ms)) / started) : "none",
        values: intervals.map((i) => i.started && i.waited_ms / i.started), format: wait,
      }, intervals),
      counters.slice(0, maxCounters).map((counter) =>
        totalled(`Usage: ${counter}`, "artifact", usage.map((reported) => Number(JSON.stringify(reported.get(counter) ?? 0))), amount)),
      !counters.length && chart({ title: "Usage", key: "Usage", colour: "artifact", figure: "none reported", values: [0], format: amount }, intervals)),
    quiet(`A bar is ${duration(Date.parse(intervals[1].start) - Date.parse(intervals[0].start))}, and the last is the latest.`,
      counters.length > maxCounters && ` The command usage has all ${counters.length} counters.`),
  ];
}

/**
 * The charts fill themselves in, so that the rest of a view need not wait for a read of the log.
 * @param {ViewContext} context
 */
export function charts({ params, at }) {
  const chosen = ranges.has(params.range) ? params.range : "1h";
  return h("section", { "data-key": "Activity" },
    h("header", { class: "heading" }, h("h2", {}, "Activity"), h("nav", { class: "chips task", "aria-label": "Period" },
      [...ranges.keys()].map((range) => h("a", { href: here({ range }), "aria-current": range === chosen && "true" }, range)))),
    owned(`${chosen} ${at}`, async (host, signal) => {
      patch(host, quiet("Reading the log…"));
      for (let drawn = false; !signal.aborted && !(drawn && at); await sleep(refreshMS)) {
        if (document.hidden && drawn) continue;
        try {
          const { intervals } = await get("activity", { ...ranges.get(chosen), at }, signal);
          patch(host, draw(intervals));
          drawn = true;
        } catch (error) {
          if (!drawn && !signal.aborted) patch(host, quiet(explain(error)));
        }
      }
    }));
}
