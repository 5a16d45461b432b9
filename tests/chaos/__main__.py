"""Run the trials, and print their figures as one line of JSON. The environment can limit them.

SEED    gives other faults, and other kills together in one trial.
TRIALS  is `faults` for training and erasure alone, or `lifecycle` for refreshes, amendments and
        retirement alone.
KILLS   is a regular expression. Of the lifecycle's kills, only those that match it are made. It is
        matched against a kill as it is printed: `Retirement: founder, the seal, after seal`.
"""

import json
import os
import random
import sys

from tests.chaos import faults, lifecycle
from tests.chaos.ground import Namespaces
from tests.support.data import SILOS


def main():
    chosen, seed = os.environ.get("TRIALS"), os.environ.get("SEED", "0")
    if chosen not in (None, "", "faults", "lifecycle"):
        return f"TRIALS is {chosen!r}. Set it to faults or lifecycle, or leave it out for both."
    ground, result, held = Namespaces(["coordinator", *SILOS]), {}, []
    if chosen != "lifecycle":
        result, success = faults.run(ground, random.Random(seed))
        held.append(success)
    if chosen != "faults":
        only = os.environ.get("KILLS", "")
        result["lifecycle"], success = lifecycle.run(ground, random.Random(seed), only)
        held.append(success)
    print(json.dumps(result))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
