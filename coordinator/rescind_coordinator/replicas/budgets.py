"""Each silo's budgets, worked out on demand from the copy of its ledger."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from rescind_coordinator.replicas.ledgers import Ledgers
from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.tables import SiloRow
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.accounting.budget import Budget, budget_of, spending_curve
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.chain import read_record
from rescind_ledger.verify import replay


@dataclass
class Account:
    ledger: LedgerState = field(default_factory=LedgerState)
    problem: str | None = None
    """What is wrong with the first entry that the verifier would refuse."""
    budgets: list[Budget] = field(default_factory=list)

    def add(self, lines: Iterable[str], signer: PublicIdentity) -> None:
        for record in (read_record(line, signer) for line in lines):
            if not self.problem and (problem := replay.problem_with(self.ledger, record.entry)):
                self.problem = f"Line {record.head.seq}: {problem}."
            self.ledger.add(record)
        self.budgets = [budget_of(self.ledger, dataset) for dataset in self.ledger.datasets]


class Budgets:
    def __init__(self, state_dir: StateDir, ledgers: Ledgers) -> None:
        self._store, self._ledgers = state_dir.store, ledgers
        self._accounts: defaultdict[str, Account] = defaultdict(Account)
        self._turn = asyncio.Lock()

    async def accounts(self) -> dict[str, Account]:
        """Return each silo's account, brought up to date.

        It is shielded, so that a cancelled caller cannot release the lock while a thread still
        writes.
        """
        return await asyncio.shield(self._catch_up())

    async def curve(self, silo: str, dataset: str) -> list[tuple[int, datetime, float]]:
        async with self._turn:
            return await asyncio.to_thread(spending_curve, self._accounts[silo].ledger, dataset)

    async def _catch_up(self) -> dict[str, Account]:
        async with self._turn:
            for silo in self._store.rows(SiloRow):
                account = self._accounts[silo.name]
                if (known := len(account.ledger.heads)) < self._ledgers.length(silo.name):
                    lines = self._ledgers.lines(silo.name, after=known)
                    await asyncio.to_thread(account.add, lines, PublicIdentity(silo.key))
            return dict(self._accounts)
