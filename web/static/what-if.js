// The account after a move of the market.

import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { counted, instrumentName, money, signedCount, signedMoney } from "./format.js";
import { button, card, empty, figure, furtherNotices, gain, stat, unanswered } from "./parts.js";
import { Question } from "./question.js";
import { setFields, withRedraw } from "./state.js";

/** @import {Overview, ProfitCurve, WhatIf} from "./types.js" */

const NO_CHANGE = { price_change_pct: 0, vol_change_points: 0, days: 0 };

const scenario = { ...NO_CHANGE, price_change_pct: -10 };
/** @type {Question<WhatIf>} */
const outcome = new Question("what_if", 15_000);
/** @type {Question<ProfitCurve>} */
const profitCurve = new Question("profit_curve", 60_000);
const profitChart = new Chart(250);

/** @param {number} move */
const moveText = (move) => `${signedCount(move)}%`;

/** @param {Overview} overview */
export function whatIfCard(overview) {
  if (!overview.underlyings.length) return null;
  outcome.want(scenario, overview.holdings_version);
  profitCurve.want({ ...scenario, price_change_pct: 0 }, overview.holdings_version);
  const sliders = [
    slider("Prices", "price_change_pct", -30, 30, moveText),
    slider("Volatility", "vol_change_points", -30, 30, (points) => `${signedCount(points)} points`),
    slider("Time", "days", 0, 90, (days) => `${counted(days, "day")} on`),
  ];
  return card(
    "what-if",
    "What if",
    button("Reset", () => setFields(scenario, NO_CHANGE)),
    h(
      "div.scenario",
      {},
      h("div.sliders", {}, sliders),
      h(
        "div.profit",
        { "aria-busy": String(profitCurve.isBehind) },
        profitCurve.answer ? profitPlot(profitCurve.answer) : unanswered(profitCurve),
      ),
      h(
        "div.outcome",
        { "aria-busy": String(outcome.isBehind) },
        outcome.answer ? outcomeOf(outcome.answer) : unanswered(outcome),
      ),
    ),
    furtherNotices(outcome.answer?.warnings ?? []),
  );
}

/**
 * @param {string} label
 * @param {keyof typeof NO_CHANGE} name
 * @param {number} min
 * @param {number} max
 * @param {(value: number) => string} write
 */
function slider(label, name, min, max, write) {
  const value = scenario[name];
  const oninput = withRedraw((event) => setFields(scenario, { [name]: event.target.valueAsNumber }));
  const input = h("input", {
    type: "range",
    min,
    max,
    value,
    "aria-label": label,
    "aria-valuetext": write(value),
    oninput,
  });
  return h("label", { key: name }, h("span", {}, label), h("b", {}, write(value)), input);
}

/** @param {ProfitCurve} curve */
function profitPlot({ points }) {
  if (points.every((point) => point.pl === null || point.price_change_pct === 0)) {
    return empty("No curve", "The effect on some position is not known.");
  }
  return profitChart.view({
    label: "Profit against the move of prices",
    xs: points.map((point) => point.price_change_pct),
    values: points.map((point) => point.pl),
    aroundZero: true,
    chosenX: scenario.price_change_pct,
    xLabels: (most) =>
      (most > 3 ? [-30, -20, -10, 0, 10, 20, 30] : [-30, 0, 30]).map((x) => ({ x, text: moveText(x) })),
    describe: (index) => ({
      title: `Prices ${moveText(points[index].price_change_pct)}`,
      lines: [["Profit", signedMoney(points[index].pl)]],
    }),
  });
}

/** @param {WhatIf} result */
function outcomeOf(result) {
  const effects = result.positions.map((effect) =>
    h("li", {}, h("span", {}, [effect.account, instrumentName(effect)].filter(Boolean).join(" · ")), gain(effect.pl)),
  );
  return [
    h("dl.stats", {}, stat("Profit", gain(result.pl)), stat("Equity then", figure(money(result.equity)))),
    effects.length > 0 && h("ul.effects", { "aria-label": "The largest effects" }, effects),
  ];
}
