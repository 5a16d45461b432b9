"""The warning that commands print for a dataset whose unit of privacy is the row."""

ROW_UNIT = (
    "With no id column, the unit is the row: ε and an erasure cover one row, and not a person who "
    "has several."
)
