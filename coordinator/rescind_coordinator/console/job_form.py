"""The form for a new job: what its fields hold, and the page that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlencode

from starlette.responses import Response

from rescind_coordinator.console.access import Visit
from rescind_coordinator.planning.readiness import Obstacle
from rescind_coordinator.planning.submission import JobKeyError
from rescind_core.errors import InputError
from rescind_core.schema import Document, Hex32
from rescind_learning.job.pretrained import pin
from rescind_learning.spec.backbone import Backbone
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.yaml_file import InvalidFileError, line_of


class Brought(Document):
    """Weights that the user has uploaded or had fetched. The form carries this between requests."""

    source: str
    """The file's name, or the model's on the hub."""
    sha256: Hex32
    backbone: Backbone | None = None
    """Set for a model from the hub."""


@dataclass(frozen=True)
class JobForm:
    text: str = ""
    silos: tuple[str, ...] = ()
    dataset: str = ""
    replaces: str = ""
    persons: str = ""
    brought: Brought | None = None

    @classmethod
    def sent_with(cls, visit: Visit) -> Self:
        """Return what the browser has sent, without weights that are no longer kept."""
        brought = Brought.model_validate_json(sent) if (sent := visit.text("brought")) else None
        return cls(
            text=visit.text("job"),
            silos=tuple(sorted({str(silo) for silo in visit.form.getlist("silo")})),
            dataset=visit.text("dataset"),
            replaces=visit.text("replaces"),
            persons=visit.text("persons"),
            brought=brought if brought and visit.operations.has_offered(brought.sha256) else None,
        )

    async def with_weights(self, visit: Visit, spec: Spec) -> tuple[Self, Spec]:
        """Pin the weights that a job names. No name in it is ever opened as a path."""
        model, brought = spec.model, self.brought
        if model.pretrained and brought and not brought.backbone:
            return self, pin(spec, brought.source, brought.sha256)
        if not model.name:
            return self, spec
        if brought and brought.backbone and brought.source == model.name:
            return self, pin(spec, f"The model {model.name}", brought.sha256, brought.backbone)
        spec = await visit.operations.fetch_weights(spec)
        fetched = Brought(
            source=model.name, **spec.model.model_dump(include={"sha256", "backbone"})
        )
        return replace(self, brought=fetched), spec

    async def page(
        self,
        visit: Visit,
        error: InputError | None = None,
        *,
        obstacles: Sequence[Obstacle] = (),
        preview: object = None,
        said: str | None = None,
    ) -> Response:
        federation = await visit.operations.look()
        silos = [silo.name for silo in federation.silos if silo.state in ("connected", "offline")]
        # The forms keep the page's query, by which the browser knows which draft is this page's.
        query = {k: v for k, v in visit.request.query_params.items() if k in ("copy", "replaces")}
        return visit.page(
            "new_job",
            400 if error or any(obstacle.rules_out for obstacle in obstacles) else 200,
            form=self,
            query=f"?{urlencode(query)}" if query else "",
            silos=silos,
            datasets=await visit.operations.datasets(silos),
            replaceable=[job for job in federation.jobs if "retire" in job.can],
            plugins=visit.operations.plugins(),
            error=error,
            problems=self._problems(error),
            obstacles=obstacles,
            preview=preview,
            said=said,
        )

    def _problems(self, error: InputError | None) -> list[tuple[int, str, str]]:
        """Return each mistake in the text: the line's number, the line, and what is wrong."""
        problems = error.problems if isinstance(error, InvalidFileError) else []
        if isinstance(error, JobKeyError):
            problems = [(line_of(self.text, error.place), error.cause)]
        lines = dict(enumerate(self.text.splitlines(), 1))
        return [(number, lines.get(number, "")[:200], problem) for number, problem in problems]
