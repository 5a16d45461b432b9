"""What the commands print, as text and as JSON.

`terminal` writes lines, tables, progress and errors. `summary` and `statistics` show a verified
export, `review` shows a job before its approval, and `units` has the warning for data with no ids.
`results` and `tables` show what was measured, and `predictions` writes predictions as a CSV file.
"""
