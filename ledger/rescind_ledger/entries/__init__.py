"""The signed hash chain, and every kind of entry that a silo or the coordinator writes to it."""
