"""The audit export: its files, its signed manifest, and reading it from a folder or a ZIP file."""
