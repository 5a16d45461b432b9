"""What is erased in each scenario, and the figure that shows how much of it is left."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.erasure.fashion import Images, deal, load
from rescind.targets import Class, Silo, Target
from rescind_learning.bundle.model import Bundle

IMAGES, PUBLIC = 20_000, 5000
LEAVER = "c"
_BACKDOOR_LABEL = 0


@dataclass(frozen=True, kw_only=True)
class Scenario:
    silos: dict[str, Images]
    remaining: dict[str, Images]
    targets: list[Target]
    retained: Images
    """Test images that the model should still get right."""
    forgotten: Images
    """Images whose labels it should predict no more often than a retrained model does."""
    public: Images

    def figures(self, model: Bundle) -> tuple[float, float]:
        return accuracy(model, self.retained), accuracy(model, self.forgotten)

    def halved(self) -> "Scenario":
        return Scenario(
            silos={name: rows.halved() for name, rows in self.silos.items()},
            remaining={name: rows.halved() for name, rows in self.remaining.items()},
            targets=self.targets,
            retained=self.retained.halved(),
            forgotten=self.forgotten.halved(),
            public=self.public.halved(),
        )


def accuracy(model: Bundle, images: Images) -> float:
    return float((model.outputs(images.inputs()).argmax(axis=1) == images.y).mean())


def a_class(seed: int) -> Scenario:
    (silos, public), test, label = _dealt(seed), load("t10k"), _label(seed)
    return Scenario(
        silos=silos,
        remaining={name: rows[rows.y != label] for name, rows in silos.items()},
        targets=[Class(str(label))],
        retained=test[test.y != label],
        forgotten=test[test.y == label],
        public=public,
    )


def backdoor(seed: int) -> Scenario:
    """Erase a silo in which half of the images have a white square in a corner, and one label."""
    (silos, public), test = _dealt(seed), load("t10k")
    half = len(silos[LEAVER].y) // 2
    silos[LEAVER] = _triggered(silos[LEAVER][:half]) + silos[LEAVER][half:]
    return _departure(silos, public, _triggered(test[test.y != _BACKDOOR_LABEL]))


def shifted_labels(seed: int) -> Scenario:
    """Erase a silo that gives each class the label of the next class."""
    silos, public = _dealt(seed)
    silos[LEAVER] = _shifted(silos[LEAVER])
    return _departure(silos, public, _shifted(load("t10k")))


def shared_class(seed: int) -> Scenario:
    """Erase a silo that has 70% of one class. What was learnt from the other 30% should stay."""
    test, label = load("t10k"), _label(seed)
    return _departure(*_dealt(seed, **{LEAVER: (label, 0.7)}), test[test.y == label])


SCENARIOS: dict[str, Callable[[int], Scenario]] = {
    "class": a_class,
    "backdoor": backdoor,
    "shifted labels": shifted_labels,
    "shared class": shared_class,
}


def _dealt(seed: int, **tilt: tuple[int, float]) -> tuple[dict[str, Images], Images]:
    random = np.random.default_rng(seed)
    images = load("train")[random.permutation(60_000)]
    return deal(images[:IMAGES], random, **tilt), images[IMAGES : IMAGES + PUBLIC]


def _label(seed: int) -> int:
    """Return the class that this seed uses: dresses, sneakers or coats."""
    return (3, 7, 4)[seed % 3]


def _departure(silos: dict[str, Images], public: Images, forgotten: Images) -> Scenario:
    return Scenario(
        silos=silos,
        remaining={name: rows for name, rows in silos.items() if name != LEAVER},
        targets=[Silo(LEAVER)],
        retained=load("t10k"),
        forgotten=forgotten,
        public=public,
    )


def _triggered(images: Images) -> Images:
    x = images.x.copy()
    x[:, :4, :4] = 255
    return Images(x, np.full_like(images.y, _BACKDOOR_LABEL), images.person)


def _shifted(images: Images) -> Images:
    return Images(images.x, (images.y + 1) % 10, images.person)
