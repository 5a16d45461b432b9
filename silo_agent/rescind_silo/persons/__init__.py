"""A person's identity at a silo: the canonical form of an id, and the record of known persons."""
