"""Real daemons under seeded faults. `make chaos` runs them all; test_quick.py runs a few."""
