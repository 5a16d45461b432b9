"""What an audit has found."""

from dataclasses import asdict, dataclass
from typing import Literal

from rescind.audit.model_attack import Models
from rescind.audit.release_attack import Releases

Verdict = Literal["violated", "not refuted", "inconclusive", "no privacy"]


@dataclass(frozen=True, kw_only=True)
class Result:
    job: str
    epsilon_claimed: float | None
    delta: float
    confidence: float
    releases: Releases
    models: Models

    @property
    def epsilon_lower_bound(self) -> float:
        findings = (self.releases.finding, self.models.before, self.models.after)
        return max(finding.epsilon_lower_bound for finding in findings if finding)

    @property
    def verdict(self) -> Verdict:
        """Compare the bounds with the job's ε, and that on the releases with their charges too."""
        claimed, charged = self.epsilon_claimed, self.releases.epsilon_charged
        if claimed is None or charged is None:
            return "no privacy"
        finding = self.releases.finding
        if self.epsilon_lower_bound > claimed or finding.epsilon_lower_bound > charged:
            return "violated"
        return "not refuted" if finding.ceiling > charged else "inconclusive"

    def as_json(self) -> dict[str, object]:
        releases, models = self.releases, self.models
        return {
            "ok": self.verdict != "violated",
            "job": self.job,
            "verdict": self.verdict,
            "epsilon_lower_bound": self.epsilon_lower_bound,
            "epsilon_claimed": self.epsilon_claimed,
            "delta": self.delta,
            "confidence": self.confidence,
            "releases": asdict(releases.finding)
            | {"rounds": releases.rounds, "epsilon_charged": releases.epsilon_charged},
            "before_erasure": models.before and asdict(models.before),
            "after_erasure": models.after and asdict(models.after),
            "erasure": {"method": models.method, "guarantee": models.guarantee},
        }
