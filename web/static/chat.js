// The page as an MCP App. It can do no more than a model can, so it only reads.

import { activityCards } from "./activity.js";
import { h } from "./dom.js";
import { doubtBanner, header } from "./header.js";
import { askHost, listenToHost, notifyHost } from "./host.js";
import { button, choices, empty } from "./parts.js";
import { performanceCard } from "./performance.js";
import { positionsCard } from "./positions.js";
import { isStale, messageOf, setFields, start, state, takeOverview, takeTrouble } from "./state.js";
import { allocation, members, totals } from "./totals.js";
import { whatIfCard } from "./what-if.js";

/** @import {Child} from "./dom.js" */
/** @import {Given, Overview} from "./types.js" */

const POLL_EVERY_MS = 4000;
/** A chat keeps its old views, and each poll keeps the account warm. So one that nobody touches stops. */
const POLL_FOR_MS = 600_000;
const TABS = { overview: "Overview", positions: "Positions", activity: "Activity", whatIf: "What if" };

/** @type {Record<string, (overview: Overview) => Child>} */
const TAB_VIEWS = {
  overview: (overview) => [members(overview), h("div.with-side", {}, performanceCard(overview), allocation(overview))],
  positions: positionsCard,
  activity: activityCards,
  whatIf: (overview) => whatIfCard(overview) ?? empty("Nothing is held yet"),
};

const chat = {
  tab: "overview",
  hasArguments: false,
  isOnScreen: true,
  isClosed: false,
  touchedAt: performance.now(),
  polls: 0,
};

/**
 * @param {string} question
 * @param {Given} given
 */
async function askThroughTool(question, given) {
  const account = state.account ? { account: state.account } : {};
  const result = await askHost("tools/call", {
    name: "show_portfolio",
    arguments: { ...account, view: { question, ...given } },
  });
  const text = result.content?.[0]?.text ?? "";
  if (!text.startsWith("{")) throw new Error(text || "The chat client gave no answer.");
  const answer = JSON.parse(text);
  if (answer.error) throw new Error(answer.error.message);
  return answer;
}

/** Asks for the overview again and again. Only the latest call goes on, and an earlier one's answer is dropped. */
async function poll() {
  const number = ++chat.polls;
  const isLatest = () => number === chat.polls && !chat.isClosed;
  try {
    const overview = await askThroughTool("overview", {});
    if (!isLatest()) return;
    takeOverview(overview);
    takeTrouble("");
  } catch (error) {
    if (isLatest()) takeTrouble(messageOf(error));
  }
  do {
    await new Promise((resolve) => setTimeout(resolve, POLL_EVERY_MS));
  } while (isLatest() && !isWatched());
  if (isLatest()) poll();
}

function isWatched() {
  return chat.isOnScreen && !document.hidden && performance.now() - chat.touchedAt < POLL_FOR_MS;
}

/** @param {{arguments?: {account?: unknown}}} call What the model asked for. */
function begin(call) {
  if (chat.hasArguments) return;
  chat.hasArguments = true;
  state.account = String(call.arguments?.account ?? "");
  poll();
}

/** @param {{theme?: string}} context */
function takeHostContext(context) {
  if (context.theme) document.documentElement.dataset.theme = context.theme;
}

function chatView() {
  const { overview } = state;
  const waits = overview?.orders.some((legs) => legs[0].stage === "awaiting_approval");
  const refresh = (state.trouble || (overview && isStale(overview))) && button("Refresh", poll);
  return [
    header(null, doubtBanner(refresh)),
    h(
      "main",
      {},
      overview
        ? [
            totals(overview),
            waits &&
              h("p.note", {}, "An order waits for approval. Run foliocast web or foliocast approvals to decide."),
            choices("Section", TABS, chat.tab, (tab) => setFields(chat, { tab })),
            TAB_VIEWS[chat.tab](overview),
          ]
        : !state.trouble && h("p.loading", {}, "Loading…"),
    ),
  ];
}

async function joinHost() {
  listenToHost({
    "ui/notifications/tool-input": begin,
    "ui/notifications/tool-result": begin,
    "ui/notifications/host-context-changed": takeHostContext,
    "ui/resource-teardown": () => {
      chat.isClosed = true;
      return {};
    },
    ping: () => {},
  });
  const appInfo = { name: "foliocast", version: "1" };
  const host = await askHost("ui/initialize", { protocolVersion: "2026-01-26", appInfo, appCapabilities: {} });
  takeHostContext(host.hostContext ?? {});
  notifyHost("ui/notifications/initialized");
  const { body } = document;
  new ResizeObserver(() =>
    notifyHost("ui/notifications/size-changed", { height: Math.ceil(body.getBoundingClientRect().height) }),
  ).observe(body);
  new IntersectionObserver((entries) => setFields(chat, { isOnScreen: entries.at(-1)?.isIntersecting })).observe(body);
}

document.documentElement.classList.add("in-chat");
for (const touch of ["pointerdown", "keydown"]) {
  document.addEventListener(touch, () => setFields(chat, { touchedAt: performance.now() }));
}
start({ view: chatView, ask: askThroughTool, follow: poll });
joinHost().catch((error) => takeTrouble(messageOf(error)));
