"""A job's rows as the site's own measurements may read them."""

from collections.abc import Collection
from dataclasses import replace

from rescind_core.errors import RescindError
from rescind_learning.local.cohort import Cohort
from rescind_ledger.entries.silo import Intakes
from rescind_silo.data.loading import Loader
from rescind_silo.rules.row_filter import Access, suppressed, unmatched
from rescind_silo.storage.state_dir import StateDir


def current_access(state_dir: StateDir, job_digest: str) -> Access:
    """Return what is suppressed in a job's dataset. Raise if the silo cannot know that."""
    dataset = state_dir.job(job_digest).dataset
    with state_dir.journal.open() as ledger:
        settings = state_dir.settings()
        if unmatched(settings, ledger, dataset):
            raise RescindError(
                f"A restore has lost whom some requests were for, so any row of {dataset!r} may "
                "be an erased person's.",
                "`rescind silo status` lists them, and `rescind silo reconcile` matches them.",
            )
        return suppressed(settings, ledger, dataset)


class SiteRows:
    """The present extract. Reading it raises if the extract is refused."""

    def __init__(self, state_dir: StateDir, job_digest: str) -> None:
        self.access = current_access(state_dir, job_digest)
        self._dataset = Loader(state_dir).dataset(job_digest, self.access)
        self._erased = state_dir.settings().suppressed.get(state_dir.job(job_digest).dataset, {})

    def in_use(self, intakes: Intakes | None = None) -> Cohort:
        """Return the persons who are neither erased nor restricted."""
        return self._dataset.cohort(replace(self.access, intakes=intakes))

    def erased(self, requests: Collection[str], intakes: Intakes | None = None) -> Cohort:
        """Return the persons of these requests, for the check of their own erasure."""
        wanted = set(requests)
        own = frozenset(tag for tag, request in self._erased.items() if request in wanted)
        return self._dataset.cohort(
            replace(self.access, forgotten_persons=own, only_forgotten=True, intakes=intakes)
        )
