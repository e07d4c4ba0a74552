// Open orders, past trades and alerts.

import { h } from "./dom.js";
import {
  capitalized,
  count,
  counted,
  dayAndTime,
  exactPrice,
  instrumentName,
  money,
  percent,
  price,
} from "./format.js";
import { badge, card, empty, entry, figure, furtherNotices, gain, pager, unanswered } from "./parts.js";
import { Question } from "./question.js";
import { setFields, state } from "./state.js";

/** @import {Alert, AlertList, Amount, Overview, PendingTrade, Trade, TradesPage} from "./types.js" */

const ENTRIES_IN_A_PAGE = 10;
const STAGES = { planned: "Planned", awaiting_approval: "Needs approval", working: "Working" };
/** @type {Record<string, string>} */
const TIMES_IN_FORCE = { day: "for the day", gtc: "until cancelled" };
/** @type {Record<string, [string, (value: Amount) => string]>} */
const METRICS = {
  equity: ["equity", money],
  day_pl: ["today's profit", money],
  day_pl_pct: ["today's profit", percent],
  price: ["price", price],
  unrealized_pl_pct: ["unrealized profit", percent],
  weight_pct: ["weight", percent],
  delta: ["delta", count],
  days_to_expiration: ["days to expiration", count],
};

/** Where each list's page begins, for the account that was last shown. */
const offsets = { account: "", orders: 0, trades: 0, alerts: 0 };
/** @type {Question<TradesPage>} */
const pastTrades = new Question("trades", 60_000);
/** @type {Question<AlertList>} */
const alertList = new Question("alerts", 4000);

/** @param {Overview} overview */
export function activityCards(overview) {
  return h("div.halves", {}, h("div.pile", {}, ordersCard(overview), alertsCard(overview)), tradesCard(overview));
}

/** @param {"orders" | "trades" | "alerts"} list */
function offsetOf(list) {
  if (offsets.account !== state.account)
    setFields(offsets, { account: state.account, orders: 0, trades: 0, alerts: 0 });
  return offsets[list];
}

/**
 * @param {"orders" | "trades" | "alerts"} list
 * @param {number} offset
 * @param {boolean} hasMore
 */
function listPager(list, offset, hasMore) {
  /** @param {number} step */
  const turn = (step) => () => setFields(offsets, { [list]: offset + step });
  const page = `Page ${count(offset / ENTRIES_IN_A_PAGE + 1)}`;
  return pager(list, page, offset > 0 && turn(-ENTRIES_IN_A_PAGE), hasMore && turn(ENTRIES_IN_A_PAGE));
}

/**
 * @template Item
 * @param {"orders" | "trades" | "alerts"} list
 * @param {Item[]} items All of them.
 * @param {(item: Item) => import("./dom.js").Child} view
 */
function pagedList(list, items, view) {
  const offset = offsetOf(list) < items.length ? offsetOf(list) : 0;
  const end = offset + ENTRIES_IN_A_PAGE;
  return [h("ul.entries", {}, items.slice(offset, end).map(view)), listPager(list, offset, end < items.length)];
}

/** @param {Overview} overview */
function ordersCard({ orders, short_sales: shortSales, omitted_orders: omitted }) {
  /** @param {PendingTrade} leg */
  const isShortSale = (leg) =>
    shortSales.some(([account, id]) => id === leg.trade_id && account === (leg.account ?? null));
  return card(
    "orders",
    "Open orders",
    null,
    orders.length ? pagedList("orders", orders, (legs) => orderEntry(legs, isShortSale)) : empty("No open orders"),
    omitted > 0 && h("p.note", {}, `${counted(omitted, "smaller order")} left out.`),
  );
}

/**
 * @param {PendingTrade[]} legs
 * @param {(leg: PendingTrade) => boolean} isShortSale
 */
function orderEntry(legs, isShortSale) {
  const [first] = legs;
  const lines = legs.map((leg) => {
    const size = leg.amount ? `${money(leg.amount)} of` : count(leg.quantity);
    // The legs of a bracket have terms of their own.
    const terms = leg !== first && termsOf(leg) !== termsOf(first) ? `, ${termsOf(leg)}` : "";
    const verb = isShortSale(leg) ? "Sell short" : capitalized(leg.side);
    return h("div", {}, `${verb} ${size} ${instrumentName(leg)}${terms}`);
  });
  const stage = first.stage ?? "planned";
  const duration = first.time_in_force && (TIMES_IN_FORCE[first.time_in_force] ?? first.time_in_force);
  return entry(
    `${first.account} ${first.trade_id}`,
    lines,
    [first.account, capitalized(termsOf(first)), duration],
    badge(STAGES[stage], stage),
  );
}

/** @param {PendingTrade} order */
function termsOf(order) {
  const net = order.net_limit_price;
  if (net !== undefined)
    return net < 0 ? `credit of at least ${exactPrice(-net)}` : `debit of at most ${exactPrice(net)}`;
  const type = order.order_type ?? "market";
  const terms = [
    !["limit", "stop", "stop_limit"].includes(type) && type.replaceAll("_", " "),
    order.stop_price !== undefined && `stop ${exactPrice(order.stop_price)}${order.stop_triggered ? " (reached)" : ""}`,
    order.limit_price !== undefined && `limit ${exactPrice(order.limit_price)}`,
  ];
  return terms.filter(Boolean).join(", ") || type.replaceAll("_", " ");
}

/** @param {Overview} overview */
function tradesCard(overview) {
  const offset = offsetOf("trades");
  if (overview.has_database) pastTrades.want({ offset }, overview.holdings_version);
  const page = overview.has_database ? pastTrades.answer : null;
  if (page?.trades.length) {
    const entries = page.trades.map((trade) => tradeEntry(trade, opensAShort(trade)));
    const list = h("ul.entries", { "aria-busy": String(pastTrades.isBehind) }, entries);
    return card(
      "trades",
      "Trades",
      null,
      list,
      listPager("trades", offset, page.next_offset !== null),
      furtherNotices(page.warnings),
    );
  }
  // The snapshot has the latest, which will do while the history cannot be had.
  const recent = overview.recent_trades;
  return card(
    "trades",
    "Trades",
    null,
    recent.length ? pagedList("trades", recent, (trade) => tradeEntry(trade, false)) : empty("No trades yet"),
    overview.has_database && pastTrades.error && unanswered(pastTrades),
  );
}

/**
 * In the history, every trade that reduces a position has `realized_pl`. A snapshot's trades never have it.
 * @param {Trade} trade From the history.
 */
function opensAShort(trade) {
  return trade.side === "sell" && trade.realized_pl === undefined;
}

/**
 * @param {Trade} trade
 * @param {boolean} isShortSale
 */
function tradeEntry(trade, isShortSale) {
  const verb = trade.side === "buy" ? "Bought" : "Sold";
  const title = `${verb}${isShortSale ? " short" : ""} ${count(trade.quantity)} ${instrumentName(trade)}`;
  return entry(
    `${trade.account} ${trade.trade_id}`,
    title,
    [trade.account, dayAndTime(trade.executed_at)],
    h("span.at", {}, "at ", figure(exactPrice(trade.price))),
    trade.realized_pl !== undefined && h("small", {}, "Realized ", gain(trade.realized_pl)),
  );
}

/** @param {Overview} overview */
function alertsCard(overview) {
  if (!overview.has_database) return null;
  alertList.want({}, overview.holdings_version);
  const listed = alertList.answer;
  if (!listed) return card("alerts", "Alerts", null, unanswered(alertList));
  const advice = ["Ask your agent to ", h("q", {}, "tell me if I lose 2% in a day"), "."];
  const body = listed.alerts.length ? pagedList("alerts", listed.alerts, alertEntry) : empty("No alerts", advice);
  return card("alerts", "Alerts", null, body, furtherNotices(listed.warnings));
}

/** @param {Alert} alert */
function alertEntry(alert) {
  const [name, write] = METRICS[alert.metric] ?? [alert.metric, count];
  const title = `${alert.symbol ? `${alert.symbol} ${name}` : capitalized(name)} ${alert.direction} ${write(alert.threshold)}`;
  const value = alert.fired_at ? `${write(alert.value)} on ${dayAndTime(alert.fired_at)}` : `Now ${write(alert.value)}`;
  return entry(
    alert.alert_id,
    title,
    [alert.account, value, alert.note],
    badge(capitalized(alert.status), alert.status),
  );
}
