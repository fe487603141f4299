// A real OpenID provider on loopback: node provider.mjs PORT PEOPLE_FILE CLIENT_JSON
// PEOPLE_FILE maps each subject to their claims, and is read anew each time. Claims under `id_token` go only there.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, peopleFile, client] = process.argv.slice(2);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [JSON.parse(client)],
  jwks: { keys: [key] },
  pkce: { required: () => true },
  claims: { profile: ["preferred_username", "given_name", "family_name"], email: ["email"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims(use) {
      const { id_token, ...userinfo } = JSON.parse(readFileSync(peopleFile))[sub];
      return { sub, ...(use === "id_token" ? id_token : userinfo) };
    },
  }),
  // The package's own pages load a font from the internet.
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  renderError: (ctx, error) => (ctx.body = error),
});

provider.use(async (ctx, next) => {
  if (!ctx.path.startsWith("/interaction/")) return next();
  const { params } = await provider.interactionDetails(ctx.req, ctx.res);
  if (!ctx.query.answer) {
    ctx.type = "html";
    ctx.body = `<form><input name=subject><button name=answer value=allow>Allow</button>
                <button name=answer value=deny>Deny</button></form>`;
    return;
  }
  let result = { error: "access_denied", error_description: "The person said <b>no</b>" };
  if (ctx.query.answer === "allow") {
    const grant = new provider.Grant({ accountId: ctx.query.subject, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId: ctx.query.subject }, consent: { grantId: await grant.save() } };
  }
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
});

provider.listen(port, "127.0.0.1", () => console.log("listening"));
