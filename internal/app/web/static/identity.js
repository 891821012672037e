// Who is signed in, and what the page may offer them. The server checks each command itself.
import { getQuickly } from "./api.js";
import { part, patch } from "./dom.js";
import { route } from "./route.js";

/** @type {Identity} */
let identity = { actor: "", actions: [] };

export const actor = () => identity.actor;

/**
 * Reports whether to offer an action. The past and a damaged journal take none.
 * @param {string} action
 */
export const may = (action) => !route().params.at && !identity.damage && identity.actions.includes(action);

/**
 * Shows who is signed in, and whether the server has only the first part of a damaged journal.
 * @param {AbortSignal} signal
 */
export async function identify(signal) {
  identity = await getQuickly("identity", signal);
  const { damage } = identity;
  patch(part("actor", HTMLElement), identity.actor);
  patch(part("damage", HTMLElement), damage &&
    `The journal is damaged. This is a read-only view of seqs 1 to ${damage.sound_through}, and not the present state: later events are missing. Cause: ${damage.cause}`);
  part("live", HTMLElement).hidden = Boolean(damage);
}
