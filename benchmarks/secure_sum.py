"""Compare masking with Flower's SecAgg+, and CKKS with NVIDIA FLARE's settings, in CPU time.

The systems take turns, and each figure is a median.
"""

import asyncio
import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean, median

import numpy as np
import tenseal

from benchmarks.harness import real_federation, rescind_round
from rescind_crypto.secagg.threshold import default_threshold

REPEATS = 5
SILOS, DROPOUTS = 10, 3
MASKED_WEIGHTS, ENCRYPTED_WEIGHTS = 11_000_000, 1_000_000
ROOT = Path(__file__).parents[1]


def flower() -> dict[str, float]:
    arguments = map(str, (MASKED_WEIGHTS, SILOS, default_threshold(SILOS), DROPOUTS))
    quiet = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    command = [
        ROOT / ".venv/flower/bin/python",
        "-m",
        "benchmarks.harness.flower_round",
        *arguments,
    ]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | quiet))  # noqa: S603


def flare() -> dict[str, float]:
    """Encrypt and serialise with the context that NVIDIA FLARE 2.9 provisions."""
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS,
        poly_modulus_degree=8192,
        coeff_mod_bit_sizes=[60, 40, 40],
        encryption_type=tenseal.ENCRYPTION_TYPE.SYMMETRIC,
    )
    context.global_scale = 2**40
    layers = np.split(np.random.default_rng(0).uniform(-1, 1, ENCRYPTED_WEIGHTS), 4)
    start = time.process_time()
    size = sum(len(tenseal.ckks_vector(context, layer).serialize()) for layer in layers)
    return {"silo": time.process_time() - start, "bytes": size}


def ours(scheme: str, weights: int, dropouts: int = 0) -> rescind_round.Measured:
    return asyncio.run(
        rescind_round.measure(scheme, weights=weights, silos=SILOS, dropouts=dropouts)
    )


def empty_round(scheme: str) -> float:
    spec = real_federation.tiny_job({"kind": "logistic"}, rounds=20, aggregation=scheme)
    return median(real_federation.train(spec, silos=3).round_seconds)


def measure() -> dict[str, object]:
    runs = []
    for repeat in range(REPEATS):
        print(f"Run {repeat + 1} of {REPEATS}", file=sys.stderr)
        masked = ours("masking", MASKED_WEIGHTS, DROPOUTS)
        runs.append((masked, flower(), ours("ckks", ENCRYPTED_WEIGHTS), flare()))
    masked, flowers, encrypted, flares = zip(*runs, strict=True)
    seconds = {
        "mask": median(run.silo for run in masked),
        "flower_mask": median(run["silo"] for run in flowers),
        "unmask": median(run.coordinator for run in masked),
        "flower_unmask": median(run["coordinator"] for run in flowers),
        "ckks": median(run.silo for run in encrypted),
        "flare": median(run["silo"] for run in flares),
        "ckks_decrypt": median(run.decryptor for run in encrypted),
        "ckks_coordinator": median(run.coordinator for run in encrypted),
        "empty_round": empty_round("masking"),
        "empty_round_ckks": empty_round("ckks"),
    }
    sizes = {
        "masking": mean(ours("masking", ENCRYPTED_WEIGHTS).uploads),
        "ckks": mean(encrypted[0].uploads),
        "ckks_decryptor": max(encrypted[0].uploads),
        "flare": flares[0]["bytes"],
    }
    return {
        "mask_vs_flower": round(seconds["flower_mask"] / seconds["mask"], 2),
        "unmask_vs_flower": round(seconds["flower_unmask"] / seconds["unmask"], 2),
        "ckks_vs_flare": round(seconds["flare"] / seconds["ckks"], 2),
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "bytes_a_weight": {name: round(n / ENCRYPTED_WEIGHTS, 3) for name, n in sizes.items()},
        "error_over_limit": max(run.error for run in (*masked, *encrypted)),
        "flower_version": flowers[0]["version"],
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # The dropouts are on purpose.
    # TenSEAL prints warnings from C++, and the last line of standard output must be ours.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        print(json.dumps(measure()), file=output)
