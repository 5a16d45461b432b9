"""Retrying with fewer rows at a time when memory runs out."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, Self, TypeVar

import torch

# The allocators of the CPU, of cuBLAS and of cuDNN raise a plain RuntimeError.
_NO_MEMORY = re.compile(r"DefaultCPUAllocator|bad_alloc|out of memory|ALLOC(ATION)?_FAILED")


class _Rows(Protocol):
    def __len__(self) -> int: ...

    def split(self, rows: int, /) -> Sequence[Self]: ...


Rows = TypeVar("Rows", bound=_Rows)
Result = TypeVar("Result")


def ran_out(error: Exception) -> bool:
    """Return whether an error means that the CPU or the device has run out of memory."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error)))


def in_pieces(work: Callable[[Rows], Result], rows: Rows) -> Iterator[Result]:
    """Yield the result of `work` for all the rows or, if memory runs out, for each half in turn.

    The size of a batch is secret, so it must not decide whether a task succeeds.
    """
    try:
        result = work(rows)
    except Exception as error:
        if len(rows) <= 1 or not ran_out(error):
            raise
    else:
        yield result
        return
    for half in rows.split((len(rows) + 1) // 2):  # The exception's tensors are freed by here.
        yield from in_pieces(work, half)
