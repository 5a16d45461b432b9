"""Showing progress: in a terminal, in a notebook, or as lines of a log."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

_Show = Callable[[str, int, int], None]
_BAR = 24


def drawn() -> AbstractContextManager[_Show]:
    console = Console(stderr=True)
    if console.is_jupyter:
        return _in_a_notebook()
    return _bars(console) if console.is_terminal else _lines()


@contextmanager
def _bars(console: Console) -> Iterator[_Show]:
    columns = (TextColumn("  {task.description}"), BarColumn(), TextColumn("{task.fields[count]}"))
    tasks: dict[str, TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        count = _count(done, total)
        if stage not in tasks:
            for earlier in tasks.values():
                bars.update(earlier, total=1, completed=1, count="")
            tasks[stage] = bars.add_task(stage, total=None, count=count)
        bars.update(tasks[stage], completed=done, total=total or None, count=count)

    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        yield show


@contextmanager
def _in_a_notebook() -> Iterator[_Show]:
    """Redraw one line. Rich's bars would need the ipywidgets package there."""
    notebook = importlib.import_module("IPython.display")  # Every kernel has it.
    line = notebook.display({"text/plain": ""}, raw=True, display_id=True)

    def show(stage: str, done: int, total: int) -> None:
        bar = ("█" * (_BAR * min(done, total) // total)).ljust(_BAR, "░") if total else ""
        line.update({"text/plain": f"{stage} {bar} {_count(done, total)}"}, raw=True)

    try:
        yield show
    finally:
        line.update({"text/plain": ""}, raw=True)


@contextmanager
def _lines() -> Iterator[_Show]:
    last = ""

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if (line := f"  {stage} {_count(done, total)}".rstrip()) != last:
            print(last := line, file=sys.stderr)

    yield show


def _count(done: int, total: int) -> str:
    return f"{done}/{total}" if total else ""
