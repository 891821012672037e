// Sends the command of a form, and asks for one in a dialog.
import { Refusal, explain, getQuickly, isRefusal, post } from "./api.js";
import { h, part, patch } from "./dom.js";

/** Has an event "change" when a command has changed the journal, or has found the page out of date. */
export const changes = new EventTarget();

/**
 * A form keeps its key until the server has accepted it, so that however often it is sent, it acts once.
 * @type {WeakMap<HTMLFormElement, string>}
 */
const keys = new WeakMap();
/** @type {WeakSet<HTMLFormElement>} */
const sending = new WeakSet();

// randomUUID is missing beyond loopback without TLS.
const newKey = () => `page-${[...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(36)).join("-")}`;

/** @param {unknown} error */
const isStale = (error) => isRefusal(error, "stale_rev", "stale_head");

/** @param {unknown} error */
function describeFailure(error) {
  if (isStale(error)) return `Nothing was done, because this has changed since it was shown: ${explain(error)}`;
  if (isRefusal(error, "idempotency_conflict")) return "This form has acted once already, with what it held before. Look at the result before you act again.";
  if (error instanceof Refusal && error.code !== "outcome_unknown") return explain(error);
  return `It is not known whether this was done. ${explain(error)} Sending it again is safe: it acts once at most.`;
}

const slowMS = 500; // after which a form says that it is waiting
const doneMS = 6000;
let doneTimer = 0;

const dismiss = () => patch(part("done", HTMLElement), null);

/**
 * Says what a command did. A warning stays until it is dismissed.
 * @param {Child} text
 * @param {Reply} reply
 */
function announce(text, { warnings = [], masked = [] }) {
  const notes = [...warnings, ...masked.map((kind) => `a credential (${kind}) was masked in the text`)];
  patch(part("done", HTMLElement), h("div", { class: `notice ${notes.length ? "finding" : "good"}` },
    h("p", {}, text), notes.map((note) => h("p", {}, `Warning: ${note}`)), notes.length > 0 && h("button", { onclick: dismiss }, "Dismiss")));
  clearTimeout(doneTimer);
  if (!notes.length) doneTimer = setTimeout(dismiss, doneMS);
}

/**
 * Tells of a failure outside its form, until it is dismissed.
 * @param {Action} action
 * @param {unknown} error
 */
function announceFailure({ title }, error) {
  clearTimeout(doneTimer);
  patch(part("done", HTMLElement), h("div", { class: "notice bad" },
    h("p", {}, h("b", {}, title)), h("p", {}, describeFailure(error)), h("button", { onclick: dismiss }, "Dismiss")));
}

/** The place in a form for what has gone wrong. It stays through redraws. */
export const failureNotice = () => h("p", { class: "notice bad", role: "alert", "data-own": true, "data-key": "failure" });

/**
 * @param {HTMLFormElement} form
 * @returns {Values}
 */
const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/**
 * Sends a form's command. The form must have a failureNotice.
 * @param {HTMLFormElement} form
 * @param {Action} action
 * @returns {Promise<"done" | "stale" | "open">}
 */
export async function send(form, action) {
  const notice = form.querySelector("[role=alert]");
  if (sending.has(form) || !notice) return "open";
  sending.add(form);
  keys.set(form, keys.get(form) ?? newKey());
  /**
   * @param {string} colour
   * @param {Child} text
   */
  const tell = (colour, text) => {
    notice.className = `notice ${colour}`;
    patch(notice, text);
  };
  tell("other", null);
  const slow = setTimeout(() => tell("other", "Waiting for the server…"), slowMS);
  try {
    const reply = await post({ ...action.command(valuesOf(form)), key: keys.get(form) });
    keys.delete(form);
    form.reset();
    tell("other", null);
    announce(action.done(reply), reply);
    changes.dispatchEvent(new Event("change"));
    return "done";
  } catch (error) {
    // A dialog may have been closed meanwhile, and a stale form of a view may go with the next drawing.
    if (!form.isConnected || isStale(error) && !form.closest("dialog")) {
      tell("other", null);
      announceFailure(action, error);
    } else {
      tell("bad", describeFailure(error));
      notice.scrollIntoView({ block: "center" });
    }
    if (!isStale(error)) return "open";
    changes.dispatchEvent(new Event("change"));
    return "stale";
  } finally {
    clearTimeout(slow);
    sending.delete(form);
  }
}

/**
 * What was typed into the last dialog that was refused as stale, for when it is opened again.
 * @type {{title: string, values: Values} | undefined}
 */
let draft;

/**
 * @param {Field} field
 * @param {string | undefined} typed
 */
function input({ name, label, kind = "text", required = false, value = "", hint, min }, typed) {
  const attributes = { name, required, autocomplete: "off" };
  const control = kind === "long" ? h("textarea", { ...attributes, rows: 3 })
    : h("input", { ...attributes, type: kind === "number" ? kind : "text", min, list: kind === "agent" && "agents", spellcheck: "false" });
  control.value = typed ?? String(value);
  return h("label", {}, h("span", {}, label, !required && " (optional)"), control, hint && h("span", { class: "quiet" }, hint));
}

/** Returns a warning if the journal is still at level 1. One that cannot be asked will refuse the command too. */
async function levelWarning() {
  /** @type {Status | undefined} */
  const status = await getQuickly("status").catch(() => undefined);
  return status?.level === 1 && h("p", { class: "notice finding" }, "This raises the journal to level 2, for good. Programs of the first release can then no longer open it.");
}

/**
 * The second click of a double click that has opened a dialog may land on its button.
 * @param {Event} event
 */
function ignoreSecondClick(event) {
  if (event instanceof MouseEvent && event.detail > 1) event.preventDefault();
}

export const closeDialog = () => document.querySelector("dialog")?.close();

/**
 * Asks for a command. The dialog holds on to what was on screen when it was opened, whatever is drawn behind it.
 * @param {Dialog} asked
 */
export async function ask(asked) {
  const warning = asked.upgrades && await levelWarning();
  if (document.querySelector("dialog[open]")) return;
  const typed = draft?.title === asked.title ? draft.values : {};
  const confirm = h("button", { class: `primary ${asked.danger ? "bad" : "task"}`, onclick: ignoreSecondClick }, asked.verb);
  const back = h("button", { type: "button", autofocus: !asked.fields?.length, onclick: closeDialog }, "Back");
  const form = h("form", {}, h("h2", { id: "asked" }, asked.title), asked.about, warning,
    asked.fields?.map((field) => input(field, typed[field.name])), failureNotice(), h("div", { class: "buttons" }, back, confirm));
  const dialog = h("dialog", { "aria-labelledby": "asked" }, form);
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const outcome = await send(form, asked);
    if (outcome === "done") {
      draft = undefined;
      dialog.close();
    } else if (outcome === "stale") {
      draft = { title: asked.title, values: valuesOf(form) };
      confirm.disabled = true;
      back.focus();
    }
  };
  part("app", HTMLElement).append(dialog);
  dialog.showModal();
}

/**
 * Makes a button that opens a dialog.
 * @param {string} label
 * @param {Dialog} asked
 */
export const askButton = (label, asked) => h("button", { type: "button", "data-key": label, "aria-haspopup": "dialog", onclick: () => ask(asked) }, label);
