// The top of the page: which account it is, and how far its figures can be trusted.

import { h } from "./dom.js";
import { duration, monthAndDay, timeOfDay } from "./format.js";
import { badge } from "./parts.js";
import { ageOf, chooseAccount, isStale, state } from "./state.js";

/** @import {Child, Children} from "./dom.js" */

const MODES = { paper: "Paper", live: "Live money", mixed: "Paper and live" };

/** @param {string} mode */
export function modeBadge(mode) {
  return badge(MODES[/** @type {keyof typeof MODES} */ (mode)] ?? mode, mode === "paper" ? "paper" : "real");
}

/**
 * @param {Child} tools
 * @param {Children} banners
 */
export function header(tools, ...banners) {
  const { overview } = state;
  const logo = h("svg.logo", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: "M5 16l5-5 3 3 6-7" }));
  return h(
    "header",
    {},
    h(
      "div.bar",
      {},
      h("h1", {}, logo, h("span.brand", {}, "foliocast")),
      h("div.whose", {}, accountChoice(), overview && modeBadge(overview.mode)),
      freshness(),
      tools && h("div.tools", {}, tools),
    ),
    h("div.banners", { role: "alert" }, banners),
  );
}

/**
 * @param {string} kind
 * @param {string} title
 * @param {string} text
 * @param {Children} buttons
 */
export function banner(kind, title, text, ...buttons) {
  return h("div.banner", { key: title, class: kind }, h("p", {}, h("strong", {}, title), ` ${text}`), buttons);
}

/** Why the figures cannot be trusted, if there is a reason. */
export function doubtOf() {
  const { overview, trouble } = state;
  if (trouble) {
    const figures = overview ? " The figures below are the last that were known." : "";
    return { kind: "bad", word: "Disconnected", text: trouble + figures };
  }
  if (!overview) return null;
  if (isStale(overview)) return { kind: "doubt", word: "Stale", text: "These figures are not up to date." };
  const missing = overview.accounts.filter((account) => account.error).map((account) => account.name);
  if (missing.length) {
    return { kind: "doubt", word: "Incomplete", text: `${missing.join(", ")} could not be read, so no sum is known.` };
  }
  const text = "A trade may have landed while these figures were read, so they may not add up.";
  return overview.verified ? null : { kind: "doubt", word: "Unverified", text };
}

/** @param {Child} remedy A button that may help. */
export function doubtBanner(remedy) {
  const doubt = doubtOf();
  return doubt && banner(doubt.kind, `${doubt.word}.`, doubt.text, remedy);
}

function freshness() {
  const { overview } = state;
  let { kind, word } = doubtOf() ?? { kind: "good", word: "Current" };
  if (!overview && !state.trouble) [kind, word] = ["doubt", "Connecting"];
  if (overview?.dated && kind === "good") {
    const dated = `${overview.accounts.length ? "Partly as" : "As"} of ${monthAndDay(overview.dated)}`;
    return h("p.freshness", { class: "doubt" }, h("b", {}, dated), h("span", {}, timeOfDay(overview.dated)));
  }
  return h(
    "p.freshness",
    { class: kind },
    h("b", {}, word),
    overview && h("span", {}, `${duration(ageOf(overview))} old`),
  );
}

function accountChoice() {
  const { group } = state;
  if (!group) return h("span.name", {}, state.overview?.name);
  return h(
    "select",
    {
      "aria-label": "Account",
      value: state.account,
      onchange: (/** @type {any} */ event) => chooseAccount(event.target.value),
    },
    h("option", { value: "" }, `${group.name}: all accounts`),
    group.members.map((member) => h("option", { key: member.name, value: member.name }, member.name)),
  );
}
