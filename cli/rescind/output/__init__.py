"""What the commands print, as text and as JSON.

`terminal` writes lines, tables, progress and errors. `summary` and `statistics` show a verified
export, `review` shows a job before its approval, and `units` has the warning for data with no ids.
`predictions` writes a model's predictions as a CSV file.
"""
