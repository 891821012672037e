// Keeps all that decides what is shown in the URL's fragment: #VIEW?NAME=VALUE&at=SEQ.
import { query } from "./api.js";

export function route() {
  const [name, ...rest] = location.hash.slice(1).split("?");
  return { name: name || "overview", params: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

/**
 * Links to a view at the seq that is shown.
 * @param {string} name
 * @param {Params} params
 */
export const to = (name, params = {}) => `#${name}${query({ ...params, at: route().params.at })}`;

/**
 * Links to this view with some parameters changed.
 * @param {Params} changes
 */
export const here = (changes) => `#${route().name}${query({ ...route().params, ...changes })}`;

/**
 * Makes such a change in place, so that typing and sliding do not fill the browser's history.
 * It goes back to the first page, since a cursor belongs to one listing.
 * @param {Params} changes
 */
export const amend = (changes) => location.replace(here({ ...changes, page: undefined, page_time: undefined, before: undefined }));

const settleMS = 200;

/**
 * Puts off work until its control has settled. Leaving the view meanwhile drops it.
 * @param {() => void} work
 */
export function debounce(work) {
  let timer = 0;
  const settling = {
    pending: () => timer !== 0,
    cancel() {
      clearTimeout(timer);
      timer = 0;
    },
    start() {
      const { name } = route();
      clearTimeout(timer);
      timer = setTimeout(() => {
        timer = 0;
        if (route().name === name) work();
      }, settleMS);
    },
  };
  return settling;
}
