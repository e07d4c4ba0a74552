// JSON-RPC with the chat client that shows the page, as the MCP Apps specification has it.

const ANSWER_WITHIN_MS = 60_000;
const METHOD_NOT_FOUND = -32601;

/** @type {Map<number, (message: any) => void>} By the id of each request that awaits its answer. */
const awaited = new Map();
let lastRequestId = 0;

/** @param {object} message */
function postToHost(message) {
  window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*"); // a sandboxed frame is not told its host's origin
}

/**
 * @param {string} method
 * @param {object} params
 */
export function notifyHost(method, params = {}) {
  postToHost({ method, params });
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
export async function askHost(method, params) {
  const id = ++lastRequestId;
  const message = await new Promise((resolve) => {
    awaited.set(id, resolve);
    setTimeout(resolve, ANSWER_WITHIN_MS, { error: { message: "The chat client did not answer." } });
    postToHost({ id, method, params });
  });
  awaited.delete(id);
  if (message.error) throw new Error(message.error.message);
  return message.result;
}

/** @param {Record<string, (params: any) => void>} handlers By method, of notifications and of requests alike. */
export function listenToHost(handlers) {
  window.addEventListener("message", ({ source, data }) => {
    if (source !== window.parent || data?.jsonrpc !== "2.0") return;
    if (!data.method) return awaited.get(data.id)?.(data);
    const isKnown = Object.hasOwn(handlers, data.method);
    if (isKnown) handlers[data.method](data.params ?? {});
    if (data.id === undefined) return;
    const unknown = { error: { code: METHOD_NOT_FOUND, message: "Method not found" } };
    postToHost({ id: data.id, ...(isKnown ? { result: {} } : unknown) });
  });
}
