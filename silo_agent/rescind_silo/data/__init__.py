"""The silo's rows: reading an extract, recognising each person's id, and holding the rows in
memory.
"""
