"""Measured figures as tables with plots. The commands, the console and the report draw these.

- `table`: what a table holds.
- `evaluation`, `statistics`: the tables of one entry of the log.
- `comparison`: several jobs side by side.
- `results`: which of a job's entries to show.
"""
