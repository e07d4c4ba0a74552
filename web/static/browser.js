// The page in a browser. It follows the account through server-sent events.

import { activityCards } from "./activity.js";
import { approvalsCard, waitingCount } from "./approvals.js";
import { auditCard } from "./audit.js";
import { actionMessage, takeControls } from "./controls.js";
import { h } from "./dom.js";
import { controlBanners, haltButton } from "./halts.js";
import { doubtBanner, header } from "./header.js";
import { button } from "./parts.js";
import { performanceCard } from "./performance.js";
import { positionsCard } from "./positions.js";
import { addressOf, LINK_ENDED, NO_SERVER, request } from "./server.js";
import { chooseAccount, start, state, takeOverview, takeTrouble, withRedraw } from "./state.js";
import { allocation, members, totals } from "./totals.js";
import { whatIfCard } from "./what-if.js";

const TOO_MANY_PAGES = "Too many pages are open. Close one.";
const RECONNECT_AFTER_MS = 1000;
/** The server says something at least every 3 s. */
const LONGEST_SILENCE_MS = 10_000;

/** @type {EventSource | null} */
let stream = null;
let reconnecting = 0;
let wasStopped = false;
/** The account that was chosen before a reload. It is chosen again once the group is known. */
let lastChosen = new URLSearchParams(location.hash.slice(1)).get("account");

/** A tab that is hidden follows nothing. That spares the backend, and the browser's few connections to one host. */
function connect() {
  stream?.close();
  clearTimeout(reconnecting);
  if (document.hidden) return;
  stream = new EventSource(addressOf("events"));
  stream.onerror = onLost;
  onEvent(stream, "overview", (overview) => {
    takeOverview(overview);
    const member = state.group?.members.find(({ name }) => name === lastChosen);
    lastChosen = null;
    if (member) chooseAccount(member.name);
  });
  onEvent(stream, "controls", takeControls);
  onEvent(stream, "ping", () => {});
  onEvent(stream, "trouble", (trouble) => {
    wasStopped = Boolean(trouble?.was_stopped);
    takeTrouble(trouble?.message ?? "");
  });
}

/**
 * @param {EventSource} source
 * @param {string} name
 * @param {(news: any) => void} take
 */
function onEvent(source, name, take) {
  source.addEventListener(name, (event) => {
    clearTimeout(reconnecting);
    reconnecting = setTimeout(onLost, LONGEST_SILENCE_MS);
    take(JSON.parse(event.data));
  });
}

/** An EventSource does not say why it has failed, so the server is asked. */
async function onLost() {
  stream?.close();
  clearTimeout(reconnecting);
  reconnecting = setTimeout(connect, RECONNECT_AFTER_MS);
  wasStopped = false;
  if (![LINK_ENDED, TOO_MANY_PAGES].includes(state.trouble)) takeTrouble(NO_SERVER);
  const response = await fetch("/api/events", { method: "OPTIONS" }).catch(() => null);
  if (response?.status === 401) takeTrouble(LINK_ENDED);
  if (response?.status === 429) takeTrouble(TOO_MANY_PAGES);
}

function themeButton() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  const other = isDark ? "light" : "dark";
  const change = () => {
    root.dataset.theme = other;
    localStorage.setItem("theme", other);
  };
  const shape = isDark
    ? "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6 19 19M5 19l1.4-1.4M17.6 6.4 19 5"
    : "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5Z";
  const icon = h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: shape }));
  return h(
    "button.icon",
    { type: "button", "aria-label": `Use the ${other} theme`, onclick: withRedraw(change) },
    icon,
  );
}

function browserView() {
  const { overview } = state;
  const title = [waitingCount() > 0 && `(${waitingCount()})`, overview && `${overview.name} ·`, "foliocast"];
  document.title = title.filter(Boolean).join(" ");
  const isEmpty = !overview?.underlyings.length;
  const restart = wasStopped && button("Start it again", () => request(addressOf("ask/overview")).catch(() => {}));
  return [
    header([haltButton(), themeButton()], doubtBanner(restart), controlBanners()),
    h(
      "main",
      {},
      overview ? totals(overview) : !state.trouble && h("p.loading", {}, "Loading…"),
      approvalsCard(),
      overview && [
        members(overview),
        isEmpty && positionsCard(overview), // it says how to begin
        h("div.with-side", {}, performanceCard(overview), allocation(overview)),
        !isEmpty && positionsCard(overview),
        activityCards(overview),
        whatIfCard(overview),
      ],
      auditCard(),
    ),
    h("footer", {}, "Amounts are in US dollars, and times are New York time."),
    actionMessage(),
  ];
}

const savedTheme = localStorage.getItem("theme");
if (savedTheme) document.documentElement.dataset.theme = savedTheme;
document.addEventListener("visibilitychange", connect);
start({
  view: browserView,
  ask: (question, given) => request(addressOf(`ask/${question}`, given)),
  follow: () => {
    history.replaceState(null, "", state.account ? `#${new URLSearchParams({ account: state.account })}` : "/");
    takeControls(null);
    connect();
  },
});
connect();
