"""The state of the federation, for the console and `rescind operator status`. It only reads.

`federation` builds the `Status` that `views` defines, from `members`, `jobs`, `erasures`,
`refreshes`, `models`, `activity` and `alerts`.
"""
