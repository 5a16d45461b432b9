// The npm package oidc-provider on loopback, with its defaults and its own pages for signing in.
// It prints its address. Any name and password will do there, and the name is the e-mail address.
import { createServer } from "node:http";
import { createRequire } from "node:module";

// Unlike import, require looks in NODE_PATH.
const { default: Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));

const server = createServer().listen(0, "127.0.0.1", () => {
  // To a browser this is another site than 127.0.0.1, as a provider is in a deployment.
  const issuer = `http://localhost:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "console", client_secret: "secret", redirect_uris: [process.argv[2]] }],
    claims: { email: ["email", "email_verified"] },
    findAccount: (_, id) => ({
      accountId: id,
      claims: () => ({ sub: id, email: id, email_verified: true }),
    }),
  });
  provider.use((context, next) => {
    // Its pages would fetch a font from the internet.
    context.set("Content-Security-Policy", "default-src 'self' 'unsafe-inline'");
    return next();
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
