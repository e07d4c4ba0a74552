// oidc-provider on loopback, set up as docs/sign-in.md says. Anyone may sign in under any name.
// Arguments: the issuer's URL, the gateway's resource URL, and a file with the private keys. The first key signs.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const installed = createRequire(new URL("../../web/package.json", import.meta.url)).resolve("oidc-provider");
const { Provider, errors } = await import(pathToFileURL(installed));
const [issuer, resource, keysFile] = process.argv.slice(2);
const scopes = ["portfolio:read", "portfolio:trade"];

const provider = new Provider(issuer, {
  jwks: JSON.parse(readFileSync(keysFile, "utf8")),
  scopes: ["openid", "offline_access", ...scopes],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, asked) {
        if (asked !== resource) throw new errors.InvalidTarget();
        return { scope: scopes.join(" "), audience: resource, accessTokenFormat: "jwt" };
      },
    },
  },
});
provider.use((context, next) => {
  console.log(`${context.method} ${context.path}`);
  return next();
});
provider.listen(Number(new URL(issuer).port), "127.0.0.1");
