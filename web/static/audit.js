// The rules, and the audit trail.

import { controls } from "./controls.js";
import { h } from "./dom.js";
import { capitalized, dayAndTime } from "./format.js";
import { badge, card, empty, pager } from "./parts.js";
import { addressOf, request } from "./server.js";
import { messageOf, redraw } from "./state.js";

/** @type {Record<string, string>} */
const ACTIONS = { approval_asked: "Asked", approval: "Approved", denial: "Rejected", refusal: "Refused" };

export function auditCard() {
  if (!controls.now?.accounts.length) return null;
  const { accounts, audit } = controls.now;
  const older = controls.olderAudit;
  const page = older.at(-1)?.page ?? audit;
  const hasSeveral = accounts.length > 1;
  const lines = page.lines.map((line) =>
    h(
      "li",
      { key: `${line.time} ${line.action} ${line.trade_id}` },
      h("time", {}, dayAndTime(line.time)),
      badge(ACTIONS[line.action] ?? capitalized(line.action), line.action),
      h(
        "div.what",
        {},
        line.text,
        h("small", {}, [hasSeveral && line.account_id, line.by, line.trade_id].filter(Boolean).join(" · ")),
      ),
    ),
  );
  const rules = accounts.map((each) =>
    h("p.note", {}, h("b", {}, hasSeveral ? `Rules of ${each.account}: ` : "Rules: "), `${each.rules}.`),
  );
  const next = page.next_offset;
  return card(
    "audit",
    "Audit trail",
    null,
    rules,
    lines.length
      ? h("ol.audit", {}, lines)
      : empty("Nothing yet", "Each plan, refusal, approval, order and halt is listed here."),
    pager(
      "audit lines",
      `Page ${older.length + 1}`,
      older.length > 0 && (() => older.pop()),
      next !== null && (() => showOlderAudit(next)),
    ),
  );
}

/** @param {number} offset */
async function showOlderAudit(offset) {
  try {
    const page = await request(addressOf("audit", { offset }));
    if (controls.olderAudit.at(-1)?.offset !== offset) controls.olderAudit.push({ offset, page });
  } catch (error) {
    controls.message = { text: messageOf(error), isFailure: true, at: performance.now() };
  }
  redraw();
}
