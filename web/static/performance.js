// The equity curve.

import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { dayAndTime, exactTime, money, monthAndDay, monthAndYear, percent, signedMoney, timeOfDay } from "./format.js";
import { card, choices, empty, figure, furtherNotices, gain, gainPct, stat, unanswered } from "./parts.js";
import { Question } from "./question.js";
import { setFields, state, withRedraw } from "./state.js";

/** @import {CurvePoint, EquityCurve, Overview} from "./types.js" */

const PERIODS = { "1d": "1D", "1w": "1W", "1m": "1M", "3m": "3M", ytd: "YTD", "1y": "1Y", all: "All" };
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

const curveChoice = { period: "1y", benchmark: "SPY" };
/** @type {Question<EquityCurve>} */
const equityCurve = new Question("equity_curve", 60_000);
const equityChart = new Chart(270);

/** @param {Overview} overview */
export function performanceCard(overview) {
  if (!overview.has_database) {
    const advice = "Set FOLIOCAST_DATABASE_URL for the equity curve, alerts, approvals and the audit trail.";
    return card("performance", "Performance", null, empty("No history is kept", advice));
  }
  equityCurve.want(curveChoice, overview.holdings_version);
  const benchmark = h("input.ticker", {
    value: curveChoice.benchmark,
    placeholder: "none",
    maxlength: 12,
    spellcheck: "false",
    autocomplete: "off",
    onchange: withRedraw((event) => setFields(curveChoice, { benchmark: event.target.value.trim().toUpperCase() })),
  });
  const tools = [
    h("label", {}, "Against ", benchmark),
    choices("Period", PERIODS, curveChoice.period, (period) => setFields(curveChoice, { period })),
  ];
  const curve = equityCurve.answer;
  const body = h(
    "div.curve",
    { "aria-busy": String(equityCurve.isBehind) },
    curve ? curveOf(curve) : unanswered(equityCurve),
  );
  return card("performance", "Performance", tools, body);
}

/** @param {EquityCurve} curve */
function curveOf({ performance: result, points }) {
  const symbol = result.benchmark?.symbol ?? "";
  const isCompared = points.some((point) => point.benchmark !== null);
  const marks = points.flatMap((point, index) => (point.deposited === 0 ? [] : [{ index, text: signOf(point) }]));
  const plot = {
    label: "Equity over time",
    xs: points.map((point) => Date.parse(point.time)),
    values: points.map((point) => point.equity),
    compared: isCompared ? points.map((point) => point.benchmark) : undefined,
    marks,
    xLabels: (/** @type {number} */ most) => timeLabels(plot.xs[0], plot.xs[points.length - 1], most),
    describe: (/** @type {number} */ index) => describePoint(points[index], symbol),
  };
  const legend = h(
    "p.legend",
    {},
    h("span.own", {}, "Equity"),
    isCompared && h("span.other", {}, `The same money in ${symbol}`),
    marks.length > 0 && h("span.moved", {}, "Deposit or withdrawal"),
    points.length > 0 && h("time", {}, `${dayAndTime(points[0].time)} to ${dayAndTime(plot.xs[points.length - 1])}`),
  );
  const hasCurve = points.length > 1 && plot.xs[0] < plot.xs[points.length - 1];
  return [
    h(
      "dl.stats",
      {},
      stat("Profit", gain(result.pl)),
      stat("Return", gainPct(result.return_pct)),
      result.benchmark && stat(symbol, gainPct(result.benchmark.return_pct)),
      stat("Net deposits", figure(money(result.net_deposits))),
      stat("Realized", gain(result.realized_pl)),
      stat("Deepest fall", figure(percent(result.max_drawdown_pct))),
    ),
    hasCurve ? [equityChart.view(plot), legend] : noCurve(),
    furtherNotices(result.warnings),
  ];
}

function noCurve() {
  if (state.overview?.accounts.some((account) => account.error)) return empty("No curve while an account is missing");
  return empty("No curve yet", "It grows as the account's history is recorded.");
}

/** @param {CurvePoint} point */
function signOf(point) {
  if (point.deposited === null) return "?";
  return point.deposited > 0 ? "+" : "−";
}

/**
 * @param {CurvePoint} point
 * @param {string} symbol
 */
function describePoint(point, symbol) {
  /** @type {[string, string][]} */
  const lines = [["Equity", money(point.equity)]];
  if (point.benchmark !== null) lines.push([`In ${symbol}`, money(point.benchmark)]);
  if (point.deposited !== 0)
    lines.push([signOf(point) === "−" ? "Withdrawn" : "Deposited", signedMoney(point.deposited)]);
  return { title: dayAndTime(point.time), lines };
}

/**
 * @param {number} first
 * @param {number} last
 * @param {number} most
 */
function timeLabels(first, last, most) {
  let write = monthAndYear;
  if (last - first < 10 * MINUTE_MS) write = exactTime;
  else if (last - first < 1.5 * DAY_MS) write = timeOfDay;
  else if (last - first < 240 * DAY_MS) write = monthAndDay;
  const times = Array.from({ length: most }, (_, index) => first + ((last - first) * index) / (most - 1));
  return times.map((x) => ({ x, text: write(x) })).filter((label, index, all) => label.text !== all[index - 1]?.text);
}
