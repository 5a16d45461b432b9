"""The silo's rows. An extract is one version of a dataset's file, as the site exported it.

`rows` reads it, and `inspection` checks it before it is registered. `extracts` compares it with the
last one, using `matching` to recognise persons. `loading` keeps it in memory, and `dataset` gives a
task the rows that it may read.
"""
