// The form above a view. It is no part of what is redrawn, so typing is never disturbed.
import { get } from "./api.js";
import { h, part, patch } from "./dom.js";
import { amend, debounce, route } from "./route.js";

const form = part("filters", HTMLFormElement);
const inputs = () => [...form.querySelectorAll("input")];
const apply = () => amend(Object.fromEntries(inputs().map((input) => [input.name, input.type === "checkbox" ? input.checked : input.value])));
const typing = debounce(apply);

form.addEventListener("input", typing.start);
form.addEventListener("submit", (event) => event.preventDefault());

/** Offers the names that exist in each field for an agent. Without them it can still be typed in. */
async function offerAgents() {
  /** @type {{agents: string[]} | undefined} */
  const list = await get("agents", { at: route().params.at }).catch(() => undefined);
  if (list) patch(part("agents", HTMLElement), list.agents.map((value) => h("option", { value })));
}

addEventListener("focusin", ({ target }) => target instanceof HTMLInputElement && target.list && offerAgents());

/** @type {View | undefined} */
let owner;

/**
 * @param {View} view
 * @param {Record<string, string>} params
 */
export function showFilters(view, params) {
  if (view !== owner) {
    owner = view;
    typing.cancel();
    form.replaceChildren(...(view.filters ?? []).map(({ name, label, kind, hint, rare }) => {
      const type = kind === "agent" ? "search" : kind;
      return h("label", { class: type, hidden: rare }, h("span", {}, label),
        h("input", { name, type, placeholder: hint, list: kind === "agent" && "agents", autocomplete: "off", spellcheck: "false" }));
    }));
    if (!params.at && inputs().some((input) => input.list)) offerAgents(); // So that they are there for the first click.
  }
  if (typing.pending()) return;
  for (const input of inputs()) {
    const value = params[input.name] ?? "";
    if (value && input.parentElement) input.parentElement.hidden = false;
    if (input.type === "checkbox") input.checked = value !== "";
    else if (input.value !== value) input.value = value;
  }
}
