"""From a site's file to a model's inputs.

`sources/` reads each format as text cells, `encoding` turns the cells into numbers, and
`persons` groups the rows by person.
"""
