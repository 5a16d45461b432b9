"""What a dataset's guarantees are about, as the commands say it."""

ROW_UNIT = (
    "With no id column, the unit is the row: ε and an erasure cover one row, and not a person who "
    "has several."
)
