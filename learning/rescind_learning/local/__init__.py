"""What a site learns and measures for itself. Nothing here is noised, so none of it may leave.

- `cohort`, `features`, `objective`: the rows, what the models read of them, and the loss.
- `boosting`, `linear`, `stacking`: the learners, and their weighted sum.
- `site_models`, `serving`: the site's own and the personalised model, and predicting with one.
- `quality`, `comparison`: figures with sampling intervals, and whether joining helps.
- `membership`: whether a model fits erased persons unlike persons whom it never saw.
"""
