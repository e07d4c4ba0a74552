// The positions, with each underlying's options under it.

import { h } from "./dom.js";
import { count, counted, money, optionName, percent, price, shortCount, threeDecimals, twoDecimals } from "./format.js";
import { card, choices, empty, figure, gain, gainPct, pager } from "./parts.js";
import { setFields, withRedraw } from "./state.js";

/** @import {Child} from "./dom.js" */
/** @import {Amount, Greeks, Overview, PositionRow, Underlying} from "./types.js" */

/** However many positions there are, an update lays out no more rows than this. */
const ROWS_IN_A_PAGE = 30;

/** @typedef {{underlying: Underlying, row: PositionRow | null, isUnder: boolean}} Line With no `row`, it has the sums. */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [alsoWhenNarrow] What its second line holds where there is no room for another column.
 * @property {string} [from] The narrowest layout that has room for it.
 * @property {(underlying: Underlying) => Amount | string | undefined} [sortBy]
 * @property {(line: Line) => Child} cell
 */

/** @param {Line} line */
const figuresOf = (line) => line.row ?? line.underlying;

/** @type {Column} */
const QUANTITY = {
  title: "Quantity",
  from: "medium",
  sortBy: (underlying) => underlying.quantity,
  // Beside a value that has options in it, the number of shares alone would not add up.
  cell: (line) => (line.row || !line.underlying.greeks) && quantityOf(figuresOf(line).quantity),
};

/** @type {Column[]} */
const VALUE_COLUMNS = [
  QUANTITY,
  {
    title: "Average",
    from: "wide",
    sortBy: (each) => each.rows[0].avg_price,
    cell: ({ row }) => row && figure(price(row.avg_price)),
  },
  {
    title: "Price",
    from: "medium",
    sortBy: (each) => each.price,
    cell: (line) => figure(price(figuresOf(line).price)),
  },
  {
    title: "Value",
    alsoWhenNarrow: "Today",
    sortBy: (each) => each.market_value,
    cell: (line) => [
      figure(money(figuresOf(line).market_value)),
      h("small.when-narrow", {}, gain(figuresOf(line).day_pl)),
    ],
  },
  {
    title: "Weight",
    from: "wide",
    sortBy: (each) => each.weight_pct,
    cell: (line) => figure(percent(figuresOf(line).weight_pct)),
  },
  { title: "Today", from: "medium", sortBy: (each) => each.day_pl, cell: (line) => gain(figuresOf(line).day_pl) },
  {
    title: "Unrealized",
    sortBy: (each) => each.unrealized_pl,
    cell: (line) => {
      const { unrealized_pl: profit, unrealized_pl_pct: share } = figuresOf(line);
      return [gain(profit), share !== null && h("small", {}, gainPct(share))];
    },
  },
];

/** @type {Column[]} */
const GREEK_COLUMNS = [
  QUANTITY,
  {
    title: "IV",
    from: "medium",
    sortBy: (each) => each.rows.find((row) => row.option_type)?.iv_pct,
    cell: ({ row }) => row?.option_type && figure(percent(row.iv_pct)),
  },
  greekColumn("Delta", "delta"),
  greekColumn("Gamma", "gamma"),
  greekColumn("Theta", "theta"),
  greekColumn("Vega", "vega"),
];

/** @type {Column} */
const NAME_COLUMN = { title: "Position", sortBy: (underlying) => underlying.symbol, cell: nameOf };

const listing = { filter: "", columns: "values", sortedBy: "Value", isRising: false, page: 0 };

/** @param {Overview} overview */
export function positionsCard(overview) {
  if (!overview.underlyings.length) {
    const advice = ["Ask your agent to ", h("q", {}, "buy ten shares of SPY"), ". The trade shows here as it happens."];
    return card("positions", "Positions", null, empty("Nothing is held yet", overview.mode === "paper" && advice));
  }
  const hasOptions = overview.underlyings.some((underlying) => underlying.greeks);
  const showsGreeks = hasOptions && listing.columns === "greeks";
  const columns = [NAME_COLUMN, ...(showsGreeks ? GREEK_COLUMNS : VALUE_COLUMNS)];
  const chosen = overview.underlyings.filter((underlying) => !showsGreeks || underlying.greeks);
  const lines = sorted(chosen, columns).flatMap(linesOf);
  const tools = [
    h("input", {
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter positions",
      oninput: withRedraw((event) => setFields(listing, { filter: event.target.value, page: 0 })),
      created: (/** @type {HTMLInputElement} */ input) => setFields(input, { value: listing.filter }),
    }),
    hasOptions &&
      choices("Columns", { values: "Values", greeks: "Greeks" }, listing.columns, (chosenColumns) =>
        setFields(listing, { columns: chosenColumns, page: 0 }),
      ),
  ];
  const note =
    "An option's greeks are per share. An underlying's are totals, with its stock: delta in shares, gamma in shares " +
    "per dollar, theta in dollars a day, and vega in dollars per point of volatility.";
  return card(
    "positions",
    "Positions",
    tools,
    lines.length ? pageOf(lines, columns) : empty("No position matches the filter"),
    showsGreeks && h("p.note", {}, note),
  );
}

/**
 * @param {Line[]} lines
 * @param {Column[]} columns
 */
function pageOf(lines, columns) {
  const lastPage = Math.ceil(lines.length / ROWS_IN_A_PAGE) - 1;
  const page = Math.min(listing.page, lastPage);
  const first = page * ROWS_IN_A_PAGE;
  const shown = lines.slice(first, first + ROWS_IN_A_PAGE);
  const range = `Rows ${count(first + 1)} to ${count(first + shown.length)} of ${count(lines.length)}`;
  if (shown[0].isUnder) shown.unshift({ underlying: shown[0].underlying, row: null, isUnder: false });
  const table = h(
    "table.positions",
    {},
    h("thead", {}, h("tr", {}, columns.map(headCell))),
    h(
      "tbody",
      {},
      shown.map((line) => tableRow(line, columns)),
    ),
  );
  /** @param {number} to */
  const turn = (to) => () => setFields(listing, { page: to });
  return [
    h("div.scrolls", { tabindex: 0, role: "group", "aria-label": "Table of positions" }, table),
    pager("positions", range, page > 0 && turn(page - 1), page < lastPage && turn(page + 1)),
  ];
}

/**
 * What is not known comes last, whichever the direction.
 * @param {Underlying[]} underlyings
 * @param {Column[]} columns
 */
function sorted(underlyings, columns) {
  const sortBy = columns.find((column) => column.title === listing.sortedBy)?.sortBy;
  if (!sortBy) return underlyings;
  return underlyings.toSorted((one, other) => {
    const [a, b] = [sortBy(one) ?? null, sortBy(other) ?? null];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return (Number(a > b) - Number(a < b)) * (listing.isRising ? 1 : -1);
  });
}

/** @param {Amount} quantity */
function quantityOf(quantity) {
  return h("span", { title: count(quantity) }, figure(shortCount(quantity)));
}

/** @param {string} text */
function searchable(text) {
  return text.toLowerCase().replace(/[./-]/g, "");
}

/**
 * @param {Underlying} underlying
 * @returns {Line[]}
 */
function linesOf(underlying) {
  const words = searchable(listing.filter).split(" ").filter(Boolean);
  /** @param {PositionRow} row */
  const matches = (row) => {
    const text = searchable([underlying.symbol, row.account, row.option_type, row.strike, row.expiration].join(" "));
    return words.every((word) => text.includes(word));
  };
  const rows = words.length ? underlying.rows.filter(matches) : underlying.rows;
  if (!rows.length) return [];
  if (underlying.rows.length === 1 && !rows[0].option_type) return [{ underlying, row: rows[0], isUnder: false }];
  return [{ underlying, row: null, isUnder: false }, ...rows.map((row) => ({ underlying, row, isUnder: true }))];
}

/** @param {Column} column */
function headCell({ title, alsoWhenNarrow, from, sortBy }) {
  const isSorted = listing.sortedBy === title;
  const sort = () =>
    setFields(listing, { sortedBy: title, isRising: isSorted ? !listing.isRising : title === "Position", page: 0 });
  return h(
    "th",
    { key: title, scope: "col", class: from, "aria-sort": isSorted && (listing.isRising ? "ascending" : "descending") },
    sortBy ? h("button", { type: "button", onclick: withRedraw(sort) }, title) : title,
    alsoWhenNarrow && h("small.when-narrow", {}, alsoWhenNarrow),
  );
}

/**
 * @param {Line} line
 * @param {Column[]} columns
 */
function tableRow(line, [name, ...others]) {
  const { underlying, row } = line;
  const key = [underlying.symbol, line.isUnder, row?.account, row?.option_type, row?.strike, row?.expiration].join("|");
  return h(
    "tr",
    { key, class: line.isUnder && "under" },
    h("th", { scope: "row" }, name.cell(line)),
    others.map((column) => h("td", { key: column.title, class: column.from }, column.cell(line))),
  );
}

/** @param {Line} line */
function nameOf({ underlying, row, isUnder }) {
  if (!row) return h("b", {}, underlying.symbol);
  const details = [row.account, (row.quantity ?? 0) < 0 && (row.option_type ? "written" : "short")];
  if (row.days_left !== undefined)
    details.push(row.days_left < 0 ? "expired" : `${counted(row.days_left, "day")} left`);
  const name = row.option_type ? optionName(row) : "Shares";
  return [
    isUnder ? h("span", {}, name) : h("b", {}, underlying.symbol),
    h("small.when-narrow", {}, `${shortCount(row.quantity)} × ${price(row.price)}`),
    h("small.details", {}, details.filter(Boolean).join(" · ")),
  ];
}

/**
 * @param {string} title
 * @param {keyof Greeks} name
 * @returns {Column}
 */
function greekColumn(title, name) {
  return {
    title,
    sortBy: (underlying) => underlying.greeks?.[name],
    cell: ({ underlying, row }) => {
      if (!row) return figure(twoDecimals(underlying.greeks?.[name]));
      return row.greeks && figure(threeDecimals(row.greeks[name]));
    },
  };
}
