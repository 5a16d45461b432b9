"""Cryptography, with no torch, sockets or clock.

- `identity`, `hashing`, `pseudonyms`, `tls_keys`: signatures, digests and keys.
- `randomness`, `mechanism`: secure sampling, and the Gaussian mechanism that gives DP.
- `fixed_point`, `shamir`: the quantiser and the secret sharing that secure aggregation uses.
- `secagg/`: the two protocols for secure aggregation.
"""
