// Halting and resuming trading.

import { act, controls } from "./controls.js";
import { dayAndTime } from "./format.js";
import { banner } from "./header.js";
import { button } from "./parts.js";
import { state } from "./state.js";

/** @import {ControlsState} from "./types.js" */

/** For this long after a halt has changed nothing eases it, so that a second click or key does not undo the first. */
const HALT_SETTLING_MS = 2000;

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
