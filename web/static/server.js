// Requests to `foliocast web`.

import { state } from "./state.js";

/** @import {Given} from "./types.js" */

export const NO_SERVER = "foliocast web does not answer. Trying again.";
export const LINK_ENDED = "foliocast web has been started anew. Open the link that it printed.";

/**
 * @param {string} path
 * @param {Given} given
 */
export function addressOf(path, given = {}) {
  const query = Object.entries({ ...given, account: state.account }).map(([name, value]) => [name, String(value)]);
  return `/api/${path}?${new URLSearchParams(query)}`;
}

/**
 * @param {string} address
 * @param {object} [body] With one, it is a POST.
 */
export async function request(address, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(address, options).catch(() => null);
  if (!response) throw new Error("foliocast web does not answer.");
  if (response.status === 401) throw new Error(LINK_ENDED);
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer)
    throw new Error(answer?.error?.message ?? `The answer has the status ${response.status}.`);
  return answer;
}
