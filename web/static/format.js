// Figures and times as text. What is not known is always written as such, never as 0.

/** @import {Amount, Instrument, OptionTerms} from "./types.js" */

export const UNKNOWN = "unknown";

/** @param {Intl.NumberFormatOptions} options */
function numberWriter(options, unit = "") {
  const format = new Intl.NumberFormat("en-US", options);
  /** @param {Amount | undefined} number */
  return (number) => (typeof number === "number" ? format.format(number).replace("-", "−") + unit : UNKNOWN);
}

/** @type {Intl.NumberFormatOptions} */
const IN_DOLLARS = { style: "currency", currency: "USD", signDisplay: "negative" };
/** @type {Intl.NumberFormatOptions} */
const TWO_DECIMALS = { minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "negative" };

export const money = numberWriter(IN_DOLLARS);
export const signedMoney = numberWriter({ ...IN_DOLLARS, signDisplay: "exceptZero" });
export const shortMoney = numberWriter({ ...IN_DOLLARS, notation: "compact", maximumSignificantDigits: 6 });
export const wholeMoney = numberWriter({ ...IN_DOLLARS, trailingZeroDisplay: "stripIfInteger" });
export const percent = numberWriter(TWO_DECIMALS, "%");
export const signedPercent = numberWriter({ ...TWO_DECIMALS, signDisplay: "exceptZero" }, "%");
export const twoDecimals = numberWriter(TWO_DECIMALS);
export const count = numberWriter({ maximumFractionDigits: 9 });
const roundedCount = numberWriter({ maximumFractionDigits: 4 });
export const signedCount = numberWriter({ signDisplay: "exceptZero" });
const smallPrice = numberWriter({ ...TWO_DECIMALS, maximumFractionDigits: 9 });
export const exactPrice = numberWriter({ ...TWO_DECIMALS, maximumFractionDigits: 4 });
export const threeDecimals = numberWriter({ ...TWO_DECIMALS, minimumFractionDigits: 3, maximumFractionDigits: 3 });

/** @param {Amount | undefined} number */
export function price(number) {
  return typeof number === "number" && Math.abs(number) < 1 ? smallPrice(number) : twoDecimals(number);
}

/** @param {Amount | undefined} number */
export function shortCount(number) {
  return typeof number === "number" && Math.abs(number) < 0.01 ? count(number) : roundedCount(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${Math.abs(number) === 1 ? "" : "s"}`;
}

/** @param {Intl.DateTimeFormatOptions} options */
function timeWriter(options) {
  const format = new Intl.DateTimeFormat("en-US", { timeZone: "America/New_York", hourCycle: "h23", ...options });
  /** @param {string | number} time */
  return (time) => format.format(new Date(time));
}

export const timeOfDay = timeWriter({ hour: "2-digit", minute: "2-digit" });
export const exactTime = timeWriter({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const monthAndDay = timeWriter({ month: "short", day: "numeric" });
export const monthAndYear = timeWriter({ month: "short", year: "numeric" });
const fullDay = timeWriter({ month: "short", day: "numeric", year: "numeric" });
const dayInUtc = timeWriter({ month: "short", day: "numeric", year: "numeric", timeZone: "UTC" });

/** @param {string | number} time */
export function dayAndTime(time) {
  return `${fullDay(time)}, ${timeOfDay(time)}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.ceil(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
}

/** @param {OptionTerms} option */
export function optionName(option) {
  const day = option.expiration ? dayInUtc(option.expiration) : UNKNOWN;
  return `${count(option.strike)} ${option.option_type}, ${day.replaceAll(" ", "\u00a0")}`; // a line never breaks in it
}

/** @param {Instrument} instrument */
export function instrumentName(instrument) {
  return instrument.option_type ? `${instrument.symbol} ${optionName(instrument)}` : instrument.symbol;
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
