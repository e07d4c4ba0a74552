// Approvals, halts and the audit trail. Only the page in a browser has these.

import { h } from "./dom.js";
import { capitalized, count, dayAndTime, money, timeOfDay } from "./format.js";
import { banner, doubtOf, modeBadge } from "./header.js";
import { badge, button, card, empty, pager } from "./parts.js";
import { addressOf, request } from "./server.js";
import { messageOf, redraw, state } from "./state.js";

/** @import {AuditPage, ControlsState, Notice, WaitingOrder} from "./types.js" */

/** When the orders move on the page, another may come to lie under the pointer. So for this long no click approves. */
const SETTLING_MS = 600;
/** For this long after a halt has changed nothing eases it, so that a second click or key does not undo the first. */
const HALT_SETTLING_MS = 2000;
const MESSAGE_MS = 10_000;
/** @type {Record<string, string>} */
const ACTIONS = { approval_asked: "Asked", approval: "Approved", denial: "Rejected", refusal: "Refused" };

const controls = {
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
function haltsOf(now) {
  return JSON.stringify([now?.halt_of_all, now?.accounts.map((account) => account.halt)]);
}

export function waitingCount() {
  return controls.now?.waiting.filter((order) => !order.is_approved).length ?? 0;
}

/**
 * @param {"approve" | "reject" | "halt" | "resume"} action
 * @param {object} body
 * @param {string} done
 */
async function act(action, body, done) {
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

/** @param {string} level */
function halt(level) {
  const done = level === "all" ? "Trading is halted." : "Only orders that reduce a position are sent.";
  return () => act("halt", { account: state.account || null, level }, done);
}

function resume() {
  return act("resume", { account: state.account || null }, "Trading is resumed.");
}

function mayEaseHalt() {
  return performance.now() - controls.haltChangedAt >= HALT_SETTLING_MS;
}

/** @param {ControlsState | null} now */
function isWhollyHalted(now) {
  return Boolean(now?.accounts.length && !now.unread.length && now.accounts.every(({ halt }) => halt === "all"));
}

/** Halt and Resume have one key, so that the focus stays. */
export function haltButton() {
  const { now, failure } = controls;
  if (!now?.accounts.length && !now?.unread.length && !failure) return null;
  if (isWhollyHalted(now)) return button("Resume", mayEaseHalt() && resume, { key: "halt", class: "primary" });
  return button("Halt", halt("all"), { key: "halt", class: "danger" });
}

export function controlBanners() {
  const { now, failure } = controls;
  if (failure) return banner("bad", "Approvals and halts are not known.", failure);
  if (!now) return null;
  const trading = now.accounts.filter((account) => !account.halt);
  return [
    haltBanner(now, "all"),
    haltBanner(now, "reducing"),
    now.halt_of_all &&
      trading.length > 0 &&
      banner("doubt", `Resumed: ${namesOf(trading)}.`, "Other accounts stay halted until you run foliocast resume."),
    now.unread.length > 0 &&
      banner(
        "doubt",
        `${now.unread.join(", ")} cannot be halted from here yet.`,
        "It has not been read, and its approvals are not shown. Use the command line.",
      ),
  ];
}

/**
 * @param {ControlsState} now
 * @param {"all" | "reducing"} level
 */
function haltBanner(now, level) {
  const halted = now.accounts.filter((account) => account.halt === level);
  if (!halted.length) return null;
  const isWhole = halted.length === now.accounts.length && !now.unread.length;
  const sentences = [
    level === "all" ? "No new order is sent." : "Only orders that reduce a position are sent.",
    "Working orders stay open.",
    `The halt began on ${dayAndTime(halted[0].halted_since ?? "")}.`,
    now.halt_of_all && "Every account was halted, and Resume frees only those on this page.",
  ];
  const remedy = isWhollyHalted(now)
    ? now.halt_of_all !== "all" && button("Allow selling down", mayEaseHalt() && halt("reducing"))
    : button("Resume", mayEaseHalt() && resume);
  const title = isWhole ? "Trading is halted." : `Trading is halted in ${namesOf(halted)}.`;
  return banner("bad", title, sentences.filter(Boolean).join(" "), remedy);
}

/** @param {{account: string}[]} accounts */
function namesOf(accounts) {
  return accounts.map((each) => each.account).join(", ");
}

export function actionMessage() {
  const { text, isFailure, at } = controls.message;
  const isShown = performance.now() - at < MESSAGE_MS;
  return h("div.message", { role: "status" }, isShown && h("p", { class: isFailure && "bad" }, text));
}

export function approvalsCard() {
  const orders = controls.now?.waiting ?? [];
  noteLayout();
  if (!orders.length) return null;
  const waiting = waitingCount();
  const title =
    ["Approved, and not yet sent", "An order waits for you"][waiting] ?? `${count(waiting)} orders wait for you`;
  return card("approvals", title, null, h("ul.waiting", {}, orders.map(waitingOrder)));
}

function noteLayout() {
  const { now } = controls;
  const warnings = state.overview?.warnings.length;
  const text = JSON.stringify([now?.waiting, now?.unread, haltsOf(now), doubtOf()?.word, warnings]);
  if (text === controls.layout.text) return;
  controls.layout = { text, changedAt: performance.now() };
  setTimeout(redraw, SETTLING_MS);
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
  const isSettled = !controls.isApproving && performance.now() - controls.layout.changedAt >= SETTLING_MS;
  const amount = `${order.reduces ? "Value" : "At risk"} ${money(order.dollars)}`;
  const waits = order.is_approved ? "approved" : "waits";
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
        ` ${account} · ${amount} · ${waits} until ${timeOfDay(order.lapses_at)} · ${trade_id}`,
      ),
    ),
    h(
      "div.tools",
      {},
      button("Reject", isSettled && reject, described),
      order.is_approved
        ? button("Approved", false, { ...described, key: "Approve" })
        : button("Approve", isSettled && approve, { ...described, class: "primary" }),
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
