// A line chart, whose values can be read with a pointer or with the arrow keys.

import { h } from "./dom.js";
import { shortMoney, wholeMoney } from "./format.js";
import { redraw, withRedraw } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Amount} from "./types.js" */

const MARGIN = { top: 12, right: 10, bottom: 26 };
const CHARACTER_WIDTH = 6.8;
const ROOM_FOR_A_LABEL = 105;
const TOOLTIP_WIDTH = 220;

/**
 * @typedef {object} Plot
 * @property {string} label
 * @property {number[]} xs Rising, and at least two.
 * @property {Amount[]} values
 * @property {Amount[]} [compared] A second, dashed line.
 * @property {{index: number, text: string}[]} [marks] Points of `values` to draw attention to.
 * @property {number} [chosenX] Where a vertical line stands.
 * @property {boolean} [aroundZero] Whether the values are gains and losses.
 * @property {(most: number) => {x: number, text: string}[]} xLabels
 * @property {(index: number) => {title: string, lines: [string, string][]}} describe
 */

export class Chart {
  #height;
  #width = 0;
  /** @type {number | null} The point whose values are shown. */
  #index = null;
  #sizes = new ResizeObserver((entries) => {
    this.#width = entries.findLast((entry) => entry.target.isConnected)?.contentRect.width ?? this.#width;
    redraw();
  });

  /** @param {number} height */
  constructor(height) {
    this.#height = height;
  }

  /** @param {Plot} plot */
  view(plot) {
    const last = plot.xs.length - 1;
    const index = this.#index === null ? null : Math.min(this.#index, last);
    const scale = this.#scale(plot);
    const { title, lines } = plot.describe(index ?? last);
    /** @param {PointerEvent} event */
    const point = (event) => {
      const left = event.clientX - /** @type {Element} */ (event.currentTarget).getBoundingClientRect().left;
      const distances = plot.xs.map((x) => Math.abs(scale.x(x) - left));
      this.#index = distances.indexOf(Math.min(...distances));
    };
    return h(
      "div.chart",
      {
        role: "slider",
        tabindex: 0,
        "aria-label": plot.label,
        "aria-valuemin": 0,
        "aria-valuemax": last,
        "aria-valuenow": index ?? last,
        "aria-valuetext": [title, ...lines.map((line) => line.join(" "))].join(", "),
        style: { height: `${this.#height}px` },
        created: (/** @type {Element} */ element) => this.#sizes.observe(element),
        onpointerdown: withRedraw(point),
        onpointermove: withRedraw(point),
        onpointerleave: withRedraw((event) => event.pointerType === "mouse" && this.#show(null)),
        onfocus: withRedraw(() => this.#show(index ?? last)),
        onblur: withRedraw(() => this.#show(null)),
        onkeydown: withRedraw((event) => this.#step(event, last)),
      },
      this.#width > 0 && this.#drawing(plot, scale, index),
      index !== null && this.#tooltip(scale.x(plot.xs[index]), title, lines),
    );
  }

  /** @param {number | null} index */
  #show(index) {
    this.#index = index;
  }

  /**
   * @param {KeyboardEvent} event
   * @param {number} last
   */
  #step(event, last) {
    const now = Math.min(this.#index ?? last, last);
    const byKey = { ArrowLeft: now - 1, ArrowDown: now - 1, ArrowRight: now + 1, ArrowUp: now + 1, Home: 0, End: last };
    const next = new Map(Object.entries(byKey)).get(event.key);
    if (event.key === "Escape") this.#show(null);
    if (next === undefined) return;
    event.preventDefault();
    this.#show(Math.max(0, Math.min(last, next)));
  }

  /** @param {Plot} plot */
  #scale(plot) {
    const known = [...plot.values, ...(plot.compared ?? []), plot.aroundZero ? 0 : null].filter((y) => y !== null);
    const ticks = roundTicks(Math.min(...known), Math.max(...known));
    const left = 10 + CHARACTER_WIDTH * Math.max(...tickLabels(ticks).map((label) => label.length));
    const right = this.#width - MARGIN.right;
    const bottom = this.#height - MARGIN.bottom;
    const x = linear(plot.xs[0], plot.xs[plot.xs.length - 1], left, right);
    return { ticks, left, right, bottom, x, y: linear(ticks[0], ticks[ticks.length - 1], bottom, MARGIN.top) };
  }

  /**
   * @param {Plot} plot
   * @param {{ticks: number[], left: number, right: number, bottom: number, x: Linear, y: Linear}} scale
   * @param {number | null} index
   */
  #drawing(plot, scale, index) {
    const { left, right, bottom, x, y } = scale;
    /** @type {(values: Amount[]) => string} A value that is not known leaves a gap. */
    const path = (values) => {
      const commands = values.map((value, i) => {
        if (value === null) return "";
        const beginsALine = i === 0 || values[i - 1] === null;
        return `${beginsALine ? "M" : "L"}${x(plot.xs[i])} ${y(value)}`;
      });
      return commands.join("");
    };
    /** @type {(kind: string, at: number) => Child} */
    const verticalLine = (kind, at) => h("line", { class: kind, x1: x(at), x2: x(at), y1: MARGIN.top, y2: bottom });
    /** @type {(kind: string, i: number, values?: Amount[]) => Child} */
    const dot = (kind, i, values) =>
      typeof values?.[i] === "number" && h("circle", { class: kind, cx: x(plot.xs[i]), cy: y(values[i]), r: 4 });
    const labels = tickLabels(scale.ticks);
    const floor = plot.aroundZero ? y(0) : bottom;
    return h(
      "svg",
      { width: this.#width, height: this.#height, "aria-hidden": "true" },
      scale.ticks.map((tick, place) => [
        h("line.grid", { class: tick === 0 && "zero", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
        h("text.y", { x: left - 8, y: y(tick) + 4 }, labels[place]),
      ]),
      plot.xLabels(Math.max(2, Math.floor((right - left) / ROOM_FOR_A_LABEL))).map((label) => {
        const edge = (x(label.x) < left + 20 && "first") || (x(label.x) > right - 30 && "last");
        return h("text.x", { class: edge, x: x(label.x), y: this.#height - 6 }, label.text);
      }),
      !plot.values.includes(null) && h("path.area", { d: `${path(plot.values)}V${floor}H${left}Z` }),
      plot.compared && h("path.compared", { d: path(plot.compared) }),
      h("path.line", { d: path(plot.values) }),
      plot.chosenX !== undefined && verticalLine("chosen", plot.chosenX),
      plot.marks?.map((mark) => {
        const at = `translate(${x(plot.xs[mark.index])} ${y(plot.values[mark.index] ?? 0)})`;
        return h("g.mark", { transform: at }, h("circle", { r: 7 }), h("text", { y: 4 }, mark.text));
      }),
      index !== null && [
        verticalLine("cursor", plot.xs[index]),
        dot("other", index, plot.compared),
        dot("own", index, plot.values),
      ],
    );
  }

  /**
   * @param {number} at
   * @param {string} title
   * @param {[string, string][]} lines
   */
  #tooltip(at, title, lines) {
    const left = at > this.#width / 2 ? at - TOOLTIP_WIDTH - 12 : at + 12;
    const style = {
      left: `${Math.max(0, Math.min(left, this.#width - TOOLTIP_WIDTH))}px`,
      width: `${TOOLTIP_WIDTH}px`,
    };
    const rows = lines.map(([name, value]) => h("div", {}, h("span", {}, name), h("b", {}, value)));
    return h("div.tooltip", { style }, h("small", {}, title), rows);
  }
}

/** @typedef {(value: number) => number} Linear */

/**
 * @param {number} from
 * @param {number} to
 * @param {number} start The pixel of `from`.
 * @param {number} end
 * @returns {Linear}
 */
function linear(from, to, start, end) {
  return (value) => Math.round(10 * (start + ((value - from) / (to - from || 1)) * (end - start))) / 10;
}

/** @param {number[]} ticks */
function tickLabels(ticks) {
  return ticks.map(ticks[1] - ticks[0] < 1000 ? wholeMoney : shortMoney);
}

/**
 * About six round amounts, of which the first and the last enclose the range.
 * @param {number} low
 * @param {number} high
 */
function roundTicks(low, high) {
  const least = Math.max(1, Math.abs(high) / 2000); // so that a few cents do not fill the chart
  const rough = Math.max(high - low, least) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 2.5, 5].find((factor) => factor * power >= rough) ?? 10);
  const padding = high - low < step ? 1 : 0;
  const first = Math.floor(low / step) - padding;
  return Array.from({ length: Math.ceil(high / step) + padding - first + 1 }, (_, index) => (first + index) * step);
}
