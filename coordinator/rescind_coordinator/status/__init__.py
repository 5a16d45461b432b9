"""The state of the federation, for the console and `rescind operator status`. It only reads.

`survey` builds the `Status` that `views` defines, from `jobs`, `erasures`, `refreshes`, `models`,
`activity` and `alerts`.
"""
