"""The Python API. `rescind/__init__.py` exports it, and the commands are a thin layer over it."""
