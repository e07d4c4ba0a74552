// What the account is worth, how that is divided, and for a group each of its accounts.

import { h } from "./dom.js";
import { money, percent } from "./format.js";
import { modeBadge } from "./header.js";
import { badge, button, card, figure, gain, gainPct, notices, stat } from "./parts.js";
import { chooseAccount } from "./state.js";

/** @import {Member, Overview, Share} from "./types.js" */

/** @param {Overview} overview */
export function totals(overview) {
  /** @type {(label: string, value: import("./dom.js").Child) => import("./dom.js").Child} */
  const below = (label, value) => h("small", {}, label, value);
  return h(
    "section.totals",
    { id: "totals", "aria-label": "Totals" },
    h(
      "dl",
      {},
      stat("Equity", figure(money(overview.equity))),
      stat("Today", gain(overview.day_pl), below("", overview.day_pl_pct !== null && gainPct(overview.day_pl_pct))),
      stat("Total profit", gain(overview.total_pl), below("Unrealized ", gain(overview.unrealized_pl))),
      stat("Cash", figure(money(overview.cash)), below("Buying power ", figure(money(overview.buying_power)))),
    ),
    notices(overview.warnings),
  );
}

/** @param {Overview} overview */
export function allocation(overview) {
  const shares = overview.allocation;
  const long = shares.filter((share) => (share.value ?? 0) > 0);
  /** @param {Share} share */
  const colour = (share) => (share.kind === "underlying" ? `colour-${shares.indexOf(share)}` : share.kind);
  const parts = long.map((share) =>
    h("span", { key: share.label, class: colour(share), style: { flexGrow: share.value } }),
  );
  const rows = shares.map((share) =>
    h(
      "tr",
      { key: share.kind + share.label },
      h("th", { scope: "row" }, h("i", { class: colour(share) }), share.label),
      h("td", {}, figure(money(share.value))),
      h("td", {}, figure(percent(share.weight_pct))),
    ),
  );
  const head = h(
    "tr",
    {},
    ["Holding", "Value", "Of equity"].map((text) => h("th", { scope: "col" }, text)),
  );
  return card(
    "allocation",
    "Allocation",
    null,
    overview.equity !== null && h("div.stack", { "aria-hidden": "true" }, parts),
    h("table.shares", {}, h("thead", {}, head), h("tbody", {}, rows)),
  );
}

/** @param {Overview} overview */
export function members(overview) {
  return (
    overview.accounts.length > 0 &&
    h("ul.members", { id: "accounts", "aria-label": "Accounts" }, overview.accounts.map(member))
  );
}

/** @param {Member} account */
function member(account) {
  const name = button(account.name, () => chooseAccount(account.name), { class: "link" });
  const kind = account.mode ? modeBadge(account.mode) : badge("Missing", "bad");
  const figures = account.error
    ? h("p.failure", {}, account.error.message)
    : [
        h("p.worth", {}, figure(money(account.equity))),
        h("small", {}, gain(account.day_pl), " today · ", figure(money(account.balance)), " cash"),
      ];
  return h("li.card", { key: account.name }, h("div.card-head", {}, name, kind), figures);
}
