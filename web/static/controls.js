// What approvals, halts and the audit trail share: their state, and asking the server to act. A chat has none of them.

import { h } from "./dom.js";
import { request } from "./server.js";
import { messageOf, redraw } from "./state.js";

/** @import {AuditPage, ControlsState, Notice} from "./types.js" */

const MESSAGE_MS = 10_000;

export const controls = {
  /** @type {ControlsState | null} */
  now: null,
  /** Why `now` is not known. */
  failure: "",
  /** All that decides where the waiting orders lie, and when it last changed. */
  layout: { text: "", changedAt: -Infinity },
  haltChangedAt: -Infinity,
  isApproving: false,
  /** What came of the last thing that was done. */
  message: { text: "", isFailure: false, at: -Infinity },
  /** @type {{offset: number, page: AuditPage}[]} The pages of the audit trail after its first, up to the one shown. */
  olderAudit: [],
};

/** @param {ControlsState | {error: Notice} | null} news Null forgets all, for another account. */
export function takeControls(news) {
  const now = news && "waiting" in news ? news : null;
  if (controls.now && haltsOf(now) !== haltsOf(controls.now)) controls.haltChangedAt = performance.now();
  if (!news) controls.olderAudit = [];
  controls.now = now;
  controls.failure = news && "error" in news ? news.error.message : "";
  redraw();
}

/** @param {ControlsState | null} now */
export function haltsOf(now) {
  return JSON.stringify([now?.halt_of_all, now?.accounts.map((account) => account.halt)]);
}

/**
 * @param {"approve" | "reject" | "halt" | "resume"} action
 * @param {object} body
 * @param {string} done
 */
export async function act(action, body, done) {
  const otherWay = action === "halt" ? " You can also run foliocast halt in a terminal." : "";
  controls.message = { text: `Asking to ${action}…${otherWay}`, isFailure: false, at: Infinity };
  redraw();
  try {
    await request(`/api/${action}`, body);
    controls.message = { text: done, isFailure: false, at: performance.now() };
  } catch (error) {
    const text = `Could not ${action}. ${messageOf(error)}${otherWay}`;
    controls.message = { text, isFailure: true, at: performance.now() };
  }
  redraw();
}

export function actionMessage() {
  const { text, isFailure, at } = controls.message;
  const isShown = performance.now() - at < MESSAGE_MS;
  return h("div.message", { role: "status" }, isShown && h("p", { class: isFailure && "bad" }, text));
}
