"""The operator's web console: server-rendered pages that load nothing from other sites.

`app` serves the `routes/`, which call `Operations` and render `templates/` through `pages`.
`access` checks roles and forms. `signing_in`, `oidc` and `sessions` handle users, and `settings`
holds the address and TLS.
"""
