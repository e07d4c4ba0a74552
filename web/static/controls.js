// Approvals, halts and the audit trail. Only the page in a browser has these.

import { h } from "./dom.js";
import { capitalized, count, dayAndTime, money, timeOfDay } from "./format.js";
import { banner, modeBadge } from "./header.js";
import { badge, button, card, empty, pager } from "./parts.js";
import { addressOf, request } from "./server.js";
import { messageOf, redraw, state } from "./state.js";

/** @import {AuditPage, ControlsState, Notice, WaitingOrder} from "./types.js" */

/** When the list of orders changes, another may come to lie under the pointer. So for this long no click approves. */
const SETTLING_MS = 600;
const MESSAGE_MS = 10_000;
/** @type {Record<string, string>} */
const ACTIONS = { approval_asked: "Asked", approval: "Approved", denial: "Rejected", refusal: "Refused" };

const controls = {
  /** @type {ControlsState | null} */
  now: null,
  /** Why `now` is not known. */
  failure: "",
  waitingChangedAt: -Infinity,
  isApproving: false,
  /** What came of the last thing that was done. */
  message: { text: "", isFailure: false, at: -Infinity },
  /** @type {{offset: number, page: AuditPage}[]} The pages of the audit trail after its first, up to the one shown. */
  olderAudit: [],
};

/** @param {ControlsState | {error: Notice} | null} news Null forgets all, for another account. */
export function takeControls(news) {
  const now = news && "waiting" in news ? news : null;
  if (controls.now && JSON.stringify(now?.waiting) !== JSON.stringify(controls.now.waiting)) {
    controls.waitingChangedAt = performance.now();
    setTimeout(redraw, SETTLING_MS);
  }
  if (!news) controls.olderAudit = [];
  Object.assign(controls, { now, failure: news && "error" in news ? news.error.message : "" });
  redraw();
}

export function waitingCount() {
  return controls.now?.waiting.length ?? 0;
}

/**
 * @param {string} action
 * @param {object} body
 * @param {string} done
 */
async function act(action, body, done) {
  try {
    await request(`/api/${action}`, body);
    controls.message = { text: done, isFailure: false, at: performance.now() };
  } catch (error) {
    controls.message = { text: `Could not ${action}. ${messageOf(error)}`, isFailure: true, at: performance.now() };
  }
  redraw();
}

/** @param {string} level */
function halt(level) {
  const done = level === "all" ? "Trading is halted." : "Only orders that reduce a position are sent.";
  return () => act("halt", { account: state.account || null, level }, done);
}

function resume() {
  return act("resume", { account: state.account || null }, "Trading is resumed.");
}

/** One button, so that the focus stays on it. */
export function haltButton() {
  const accounts = controls.now?.accounts ?? [];
  if (!accounts.length && !controls.failure) return null;
  const isHalted = accounts.length > 0 && accounts.every((account) => account.halt === "all");
  const props = { key: "halt", class: isHalted ? "primary" : "danger" };
  // A double click must not undo what its first click did.
  const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && (isHalted ? resume() : halt("all")());
  return h("button", { ...props, type: "button", onclick }, isHalted ? "Resume" : "Halt");
}

export function controlBanners() {
  if (controls.failure) return banner("bad", "Approvals and halts are not known.", controls.failure);
  const accounts = controls.now?.accounts ?? [];
  const halted = accounts.filter((account) => account.halt);
  if (!halted.length) return null;
  const stopsAll = halted.every((account) => account.halt === "all");
  const isWhole = halted.length === accounts.length;
  const where = isWhole ? "" : ` in ${halted.map((account) => account.account).join(", ")}`;
  const sent = stopsAll ? "No new order is sent" : "Only orders that reduce a position are sent";
  return banner(
    "bad",
    `Trading is halted${where}.`,
    `${sent}, since ${dayAndTime(halted[0].halted_since ?? "")}. Working orders stay open.`,
    stopsAll && isWhole ? button("Allow selling down", halt("reducing")) : button("Resume", resume),
  );
}

export function actionMessage() {
  const { text, isFailure, at } = controls.message;
  const isShown = performance.now() - at < MESSAGE_MS;
  return h("div.message", { role: "status" }, isShown && h("p", { class: isFailure && "bad" }, text));
}

export function approvalsCard() {
  const waiting = controls.now?.waiting ?? [];
  if (!waiting.length) return null;
  const title = waiting.length === 1 ? "An order waits for you" : `${count(waiting.length)} orders wait for you`;
  return card("approvals", title, null, h("ul.waiting", {}, waiting.map(waitingOrder)));
}

/** @param {WaitingOrder} order */
function waitingOrder(order) {
  const { account, trade_id, asked_at } = order;
  const approve = async () => {
    controls.isApproving = true;
    await act(
      "approve",
      { account, trade_id, asked_at },
      "Approved. Tell the agent to confirm it again within 15 minutes.",
    );
    controls.isApproving = false;
  };
  const reject = () => act("reject", { account, trade_id, asked_at }, "Rejected. It will not be sent.");
  const isSettled = !controls.isApproving && performance.now() - controls.waitingChangedAt >= SETTLING_MS;
  const amount = `${order.reduces ? "Value" : "At risk"} ${money(order.dollars)}`;
  const described = { "aria-describedby": `order-${controls.now?.waiting.indexOf(order)}` };
  return h(
    "li",
    { key: `${account} ${trade_id}` },
    h(
      "div.what",
      {},
      h("p", { id: described["aria-describedby"] }, order.text),
      h(
        "small",
        {},
        modeBadge(order.mode),
        ` ${account} · ${amount} · waits until ${timeOfDay(order.lapses_at)} · ${trade_id}`,
      ),
    ),
    h(
      "div.tools",
      {},
      button("Reject", isSettled && reject, described),
      button("Approve", isSettled && approve, { ...described, class: "primary" }),
    ),
  );
}

export function auditCard() {
  if (!controls.now?.accounts.length) return null;
  const { accounts, audit } = controls.now;
  const older = controls.olderAudit;
  const page = older.at(-1)?.page ?? audit;
  const hasSeveral = accounts.length > 1;
  const lines = page.lines.map((line) =>
    h(
      "li",
      { key: `${line.time} ${line.action} ${line.trade_id}` },
      h("time", {}, dayAndTime(line.time)),
      badge(ACTIONS[line.action] ?? capitalized(line.action), line.action),
      h(
        "div.what",
        {},
        line.text,
        h("small", {}, [hasSeveral && line.account_id, line.by, line.trade_id].filter(Boolean).join(" · ")),
      ),
    ),
  );
  const rules = accounts.map((each) =>
    h("p.note", {}, h("b", {}, hasSeveral ? `Rules of ${each.account}: ` : "Rules: "), `${each.rules}.`),
  );
  const next = page.next_offset;
  return card(
    "audit",
    "Audit trail",
    null,
    rules,
    lines.length
      ? h("ol.audit", {}, lines)
      : empty("Nothing yet", "Each plan, refusal, approval, order and halt is listed here."),
    pager(
      "audit lines",
      `Page ${older.length + 1}`,
      older.length > 0 && (() => older.pop()),
      next !== null && (() => showOlderAudit(next)),
    ),
  );
}

/** @param {number} offset */
async function showOlderAudit(offset) {
  try {
    const page = await request(addressOf("audit", { offset }));
    if (controls.olderAudit.at(-1)?.offset !== offset) controls.olderAudit.push({ offset, page });
  } catch (error) {
    controls.message = { text: messageOf(error), isFailure: true, at: performance.now() };
  }
  redraw();
}
