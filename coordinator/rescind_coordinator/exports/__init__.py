"""What users download: a `model` with its `model_card`, and the `audit` export."""
