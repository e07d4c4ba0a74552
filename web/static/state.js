// What the page knows, and drawing it again when that changes.

import { patch } from "./dom.js";

/** @import {Children} from "./dom.js" */
/** @import {Given, Member, Overview} from "./types.js" */

// A snapshot is replaced just before it expires, or without a worker a few seconds after.
const LEAST_LIFETIME_MS = 5000;
const GRACE_MS = 3000;

/**
 * @typedef {object} Place What differs between a browser and a chat.
 * @property {() => Children} view
 * @property {(question: string, given: Given) => Promise<any>} ask It throws an `Error` whose message can be shown.
 * @property {() => void} follow Begins to follow the account that is chosen.
 */

export const state = {
  /** @type {Overview | null} */
  overview: null,
  /** When it came, by both clocks: a machine's sleep stops one of them, and a person can set the other. */
  receivedAt: { wall: 0, steady: 0 },
  /** Why it is not being kept up to date. Empty while it is. */
  trouble: "",
  /** The chosen one of a group's accounts. Empty for all that the page is of. */
  account: "",
  /** @type {{name: string, members: Member[]} | null} */
  group: null,
};

/** @type {Place} */
let place;
let isDrawingDue = false;

/** @param {Place} where */
export function start(where) {
  place = where;
  setInterval(redraw, 1000); // the figures' age moves on
  redraw();
}

export function redraw() {
  if (isDrawingDue) return;
  isDrawingDue = true;
  requestAnimationFrame(() => {
    isDrawingDue = false;
    patch(/** @type {Element} */ (document.getElementById("page")), place.view());
  });
}

/**
 * A handler that makes a change and then draws the page.
 * @param {(event: any) => void} change
 */
export function withRedraw(change) {
  /** @param {Event} event */
  return (event) => {
    change(event);
    redraw();
  };
}

/**
 * Sets some fields of an object. Unlike `Object.assign`, it has their names and types checked.
 * @template {object} Target
 * @param {Target} target
 * @param {Partial<NoInfer<Target>>} fields
 */
export function setFields(target, fields) {
  Object.assign(target, fields);
}

/** @param {Overview} overview */
export function takeOverview(overview) {
  state.overview = overview;
  state.receivedAt = { wall: Date.now(), steady: performance.now() };
  if (overview.accounts.length) state.group = { name: overview.name, members: overview.accounts };
  redraw();
}

/** @param {string} trouble */
export function takeTrouble(trouble) {
  state.trouble = trouble;
  redraw();
}

/** @param {string} account */
export function chooseAccount(account) {
  state.account = account;
  state.overview = null;
  place.follow();
  redraw();
}

/**
 * @param {string} question
 * @param {Given} given
 */
export function ask(question, given) {
  return place.ask(question, given);
}

/** @param {Overview} overview */
export function ageOf(overview) {
  return overview.age_ms + Math.max(Date.now() - state.receivedAt.wall, performance.now() - state.receivedAt.steady);
}

/** @param {Overview} overview */
export function isStale(overview) {
  return ageOf(overview) > Math.max(overview.fresh_for_ms, LEAST_LIFETIME_MS) + GRACE_MS;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
