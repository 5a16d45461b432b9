"""The coordinator's messages in each scheme. The checks are those of `rescind_crypto`."""
