"""A model's quality, from one histogram of scores and outcomes that is noised and summed.

- `binning`: a first, cheap sum finds where the scores lie, and how many rows a person has.
- `layout`: the histogram as a vector, for all rows and by group.
- `histogram`: its encoding, and the margin of a figure that derives from it.
- `metrics`, `classes`, `regression`, `survival`: the cells and the figures of each kind of label.
- `decision`: the calibration and the threshold of a model of two classes.
- `check`: the counts before and after an unlearning run.
"""
