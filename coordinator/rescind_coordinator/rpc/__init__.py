"""The gRPC interface.

`server` serves the silos' calls (`federation_service`) and the command line's (`operator_service`).
`callers` authenticates each call and checks the caller's version. `client` and `local_access` are
the command line's side.
"""
