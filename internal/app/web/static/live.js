// Watches the journal by polling. A stream would hold one of the six connections that all tabs
// share, would carry every record, and could not tell a server that hangs from one with no news.
import { getQuickly } from "./api.js";
import { setServerTime } from "./clock.js";

const pollMS = 500;
const hiddenPollMS = 5000;

/**
 * @typedef {object} Watcher
 * @property {(present: Present) => Promise<void>} heard is called with each answer
 * @property {(error: unknown) => void} lost is called with each failure, also one of heard
 */

/**
 * Polls until signal aborts.
 * @param {Watcher} watcher
 * @param {AbortSignal} signal
 */
export async function watch(watcher, signal) {
  let wake = () => {};
  document.addEventListener("visibilitychange", () => wake(), { signal });
  while (!signal.aborted) {
    try {
      /** @type {Present} */
      const present = await getQuickly("now", signal);
      setServerTime(present.time);
      await watcher.heard(present);
    } catch (error) {
      if (!signal.aborted) watcher.lost(error);
    }
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(wake, document.hidden ? hiddenPollMS : pollMS);
    });
  }
}
