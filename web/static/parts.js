// The small parts that the page's sections share.

import { h } from "./dom.js";
import { signedMoney, signedPercent, UNKNOWN } from "./format.js";
import { state, withRedraw } from "./state.js";

/** @import {Child, Children} from "./dom.js" */
/** @import {Amount, Notice} from "./types.js" */

/**
 * @param {string} id
 * @param {string} title
 * @param {Child} tools They stand beside the title.
 * @param {Children} body
 */
export function card(id, title, tools, ...body) {
  return h(
    "section.card",
    { key: id, id, "aria-labelledby": `${id}-title` },
    h("div.card-head", {}, h("h2", { id: `${id}-title` }, title), tools && h("div.tools", {}, tools)),
    body,
  );
}

/** @param {string} text As a function of format.js gives it. */
export function figure(text) {
  return h("span.figure", { class: text === UNKNOWN && "unknown" }, text);
}

/**
 * A gain or a loss, told by its sign and by an arrow as well as by its colour.
 * @param {Amount | undefined} amount
 */
export function gain(amount, write = signedMoney) {
  const text = write(amount);
  const direction = { "+": "up", "−": "down" }[text[0]];
  return h("span.figure", { class: text === UNKNOWN ? "unknown" : direction }, text);
}

/** @param {Amount | undefined} amount */
export function gainPct(amount) {
  return gain(amount, signedPercent);
}

/**
 * @param {string} label
 * @param {Children} value
 */
export function stat(label, ...value) {
  return h("div.stat", { key: label }, h("dt", {}, label), h("dd", {}, value));
}

/**
 * @param {string} text
 * @param {string} kind
 */
export function badge(text, kind) {
  return h("span.badge", { class: kind }, text);
}

/** @param {Notice[]} warnings */
export function notices(warnings) {
  const items = warnings.map((warning) => h("li", {}, warning.message));
  return items.length > 0 && h("ul.notices", { "aria-label": "Warnings" }, items);
}

/**
 * Without those that stand at the top of the page already.
 * @param {Notice[]} warnings
 */
export function furtherNotices(warnings) {
  const atTheTop = new Set(state.overview?.warnings.map((warning) => warning.message));
  return notices(warnings.filter((warning) => !atTheTop.has(warning.message)));
}

/**
 * @param {string} title
 * @param {Children} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", {}, h("strong", {}, title), advice.length > 0 && h("p", {}, advice));
}

/** @param {{error: string}} question One that has no answer. */
export function unanswered(question) {
  return question.error ? h("p.failure", {}, question.error) : h("p.loading", {}, "Loading…");
}

/**
 * It stays focusable while it is off, so that the keyboard's place is not lost.
 * @param {string} label
 * @param {(() => void) | false} action False turns it off.
 * @param {Record<string, any>} props
 */
export function button(label, action, props = {}) {
  const onclick = action ? withRedraw(action) : null;
  return h("button", { key: label, type: "button", "aria-disabled": String(!action), onclick, ...props }, label);
}

/**
 * @param {string} label
 * @param {Record<string, string>} options Their labels, by value.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function choices(label, options, chosen, choose) {
  const buttons = Object.entries(options).map(([value, text]) =>
    button(text, () => choose(value), { "aria-pressed": String(value === chosen) }),
  );
  return h("div.choices", { key: label, role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string} what The rows, as in "positions".
 * @param {string} text
 * @param {(() => void) | false} back
 * @param {(() => void) | false} on
 */
export function pager(what, text, back, on) {
  if (!back && !on) return null;
  return h(
    "div.pager",
    {},
    h("span", {}, text),
    button("Previous", back, { "aria-label": `Previous ${what}` }),
    button("Next", on, { "aria-label": `Next ${what}` }),
  );
}

/**
 * One entry of a list: what it is on the left, and a figure or a state on the right. Each side has two lines.
 * @param {string} key
 * @param {Child} title
 * @param {(string | false | null | undefined)[]} details
 * @param {Children} aside
 */
export function entry(key, title, details, ...aside) {
  return h(
    "li",
    { key },
    h("div.what", {}, h("div.title", {}, title), h("small", {}, details.filter(Boolean).join(" · "))),
    h("div.aside", {}, aside),
  );
}
