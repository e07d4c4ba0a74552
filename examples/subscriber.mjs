// Follow an account's snapshots with the official NATS client. Usage: npm install; NATS_URL=... node subscriber.mjs [KEY]
import { setTimeout as sleep } from "node:timers/promises";
import { Kvm } from "@nats-io/kv";
import { connect } from "@nats-io/transport-node";

const key = process.argv[2] ?? "paper-001";
const urls = process.env.NATS_URL.split(",").map((url) => new URL(url));
const login = { user: decodeURIComponent(urls[0].username), pass: decodeURIComponent(urls[0].password) };
const nc = await connect({ servers: urls.map((url) => url.host), maxReconnectAttempts: -1, ...(login.user && login) });
let watch, expiry;

// A watch can stall after NATS restarts or loses its data. So end it, and the loop below makes a new one.
(async () => {
  for await (const status of nc.status()) if (status.type === "reconnect") watch?.stop();
})();

while (!nc.isClosed()) {
  try {
    watch = await (await new Kvm(nc).open("foliocast_snapshots")).watch({ key });
    for await (const entry of watch) {
      if (entry.operation !== "PUT") continue;
      const { account, summary, freshness } = entry.json();
      console.log("cash", account.balance, "equity", summary.equity);
      clearTimeout(expiry);
      expiry = setTimeout(console.log, Date.parse(freshness.fresh_until) - Date.now(), "stale since", freshness.fresh_until);
    }
  } catch {
    await sleep(500); // NATS is away, or no worker has made the bucket yet
  }
}
