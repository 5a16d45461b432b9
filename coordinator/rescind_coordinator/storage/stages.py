"""The names of the stages. `jobs.lifecycle` has the changes between them."""

from typing import Literal

JobStage = Literal["training", "evaluating", "serving", "withdrawn", "cancelled", "retired"]
RunStage = Literal["repairing", "sealing", "sealed", "restricted", "dissolved"]
RequestState = Literal["awaiting signatures", "queued", "under way", "sealed", "in force", "ended"]
