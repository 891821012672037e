// The time against which ages are told: the server's, or that of the past which is shown.

let offsetMS = 0;
/** @type {number | undefined} */
let past;

/** @param {string} time the server's, as of just now */
export const setServerTime = (time) => { offsetMS = Date.parse(time) - Date.now(); };

/** @param {string | undefined} time of the record that is shown, or undefined for the present */
export const setPast = (time) => { past = time ? Date.parse(time) : undefined; };

export const now = () => past ?? Date.now() + offsetMS;

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 2 * 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** @param {string} time */
export const ago = (time) => `${duration(now() - Date.parse(time))} ago`;

/** Brings each age on the page up to date, which takes no request. */
export function updateAges() {
  for (const element of document.querySelectorAll("time")) {
    if (element.textContent !== ago(element.dateTime)) element.textContent = ago(element.dateTime);
  }
}
