"""The silos' open connections, and sending commands to a set of them."""
