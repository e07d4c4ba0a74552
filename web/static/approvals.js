// The orders that wait for a person's approval.

import { act, controls, haltsOf } from "./controls.js";
import { h } from "./dom.js";
import { count, money, timeOfDay } from "./format.js";
import { doubtOf, modeBadge } from "./header.js";
import { button, card } from "./parts.js";
import { redraw, state } from "./state.js";

/** @import {WaitingOrder} from "./types.js" */

/** When the orders move on the page, another may come to lie under the pointer. So for this long no click approves. */
const SETTLING_MS = 600;

export function waitingCount() {
  return controls.now?.waiting.filter((order) => !order.is_approved).length ?? 0;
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
