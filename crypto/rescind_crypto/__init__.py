"""Cryptography, with no torch, sockets or clock.

Identities, secure randomness, the Gaussian mechanism and fixed-point numbers are at the top.
The two protocols for secure aggregation are in `secagg/`.
"""
