"""Kill each party at every point that a clean refresh, amendment or retirement passes."""

import asyncio
import re
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.chaos.lifecycle_trials import Amendment, Declined, News, Preparation, Retirement

STORIES = ((Amendment, News, Declined), (Retirement,))
"""Stories in one group share many points. Each of those is tried in the first that has it."""


def describe(story, kill):
    return f"{story.__name__}: {', '.join(kill)}"


def together(kills):
    """Return the kills for the next trial: one of each party in each step.

    The evaluation is paid for once, so it takes one kill in all.
    """
    slots = {(k.step, k.step != "the evaluation" and k.role): k for k in reversed(kills)}
    return list(slots.values())


def attempt(story, ground, folder, kills=()):
    """Return the trial, and whether all held."""
    trial = story(ground, folder, kills)
    try:
        asyncio.run(trial.run())
    except Exception:
        logs = tempfile.mkdtemp(prefix="chaos-")
        shutil.copytree(trial.scratch, logs, dirs_exist_ok=True)
        struck = [describe(story, kill) for kill in trial.struck]
        print(f"FAILED {story.__name__}", *struck, trial.state, sep="\n  ", file=sys.stderr)
        print(f"Logs: {logs}\n{traceback.format_exc()}", file=sys.stderr)
        return trial, False
    print(story.__name__, len(trial.struck), "kills", *trial.notes, *trial.stops, file=sys.stderr)
    return trial, True


def clean_points(story, ground, folder):
    trial, held = attempt(story, ground, folder)
    if not held:
        raise SystemExit(f"{story.__name__} fails without a kill.")
    return trial.points


def try_all(story, ground, folder, kills):
    """Yield trials until each kill has struck. One that has missed twice is tried alone, once."""
    queue, misses = list(kills), Counter()
    while queue:
        batch = together([kill for kill in queue if misses[kill] < 2]) or queue[:1]
        trial, held = attempt(story, ground, folder, batch)
        yield trial, held
        misses.update(trial.waiting)
        queue = [kill for kill in queue if kill not in trial.struck and misses[kill] < 3]


def run(ground, draw, only=""):
    """Return the figures of the trials whose kills match `only`, and whether they are a success."""
    trials, wanted = [], set()
    with tempfile.TemporaryDirectory(prefix="chaos-") as name:
        clean_points(Preparation, ground, folder := Path(name))
        for group in STORIES:
            covered = set()
            for story in group:
                points = sorted(clean_points(story, ground, folder).keys() - covered)
                covered.update(points)
                kills = [kill for kill in points if re.search(only, describe(story, kill))]
                wanted.update(describe(story, kill) for kill in kills)
                draw.shuffle(kills)
                trials += try_all(story, ground, folder, kills)
    struck = [(type(trial), kill) for trial, _ in trials for kill in trial.struck]
    result = {
        "kills": len(struck),
        "by_story": Counter(story.__name__ for story, _ in struck),
        "by_role": Counter(kill.role for _, kill in struck),
        "by_step": Counter(kill.step for _, kill in struck),
        "never_struck": sorted(wanted - {describe(*one) for one in struck}),
        "trials": len(trials),
        "trials_by_story": Counter(type(trial).__name__ for trial, _ in trials),
        "failed": sum(not held for _, held in trials),
        "stopped_with_a_reason": sum(bool(trial.stops) for trial, _ in trials),
        "refreshes": Counter(note for trial, _ in trials for note in trial.notes),
    }
    return result, bool(struck) and not result["failed"] and not result["never_struck"]
