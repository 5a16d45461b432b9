"""What is erased in each scenario, and the figures that show how much of it is left."""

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
    name: str
    silos: dict[str, Images]
    remaining: dict[str, Images]
    targets: list[Target]
    retained: Images
    """Test images that the model should still get right."""
    probes: dict[str, Images]
    """Images whose labels it should predict about as often as a retrained model does."""
    public: Images

    def figures(self, model: Bundle) -> dict[str, float]:
        sets = {"retained": self.retained, **self.probes}
        return {name: accuracy(model, images) for name, images in sets.items()}

    def halved(self) -> "Scenario":
        return Scenario(
            name=self.name,
            silos=_halved(self.silos),
            remaining=_halved(self.remaining),
            targets=self.targets,
            retained=self.retained.halved(),
            probes=_halved(self.probes),
            public=self.public.halved(),
        )


def accuracy(model: Bundle, images: Images) -> float:
    return float((model.outputs(images.inputs()).argmax(axis=1) == images.y).mean())


def class_and_silo(seed: int) -> list[Scenario]:
    """Return two scenarios with the same silos, so that one training serves both.

    One silo has 70% of a class, and half of its other images have a backdoor: a white square in a
    corner, and one label. The first scenario erases that class, and the second that silo.
    """
    test, label = load("t10k"), (3, 7, 4)[seed % 3]  # Dresses, sneakers or coats.
    silos, public = _dealt(seed, **{LEAVER: (label, 0.7)})
    own = silos[LEAVER]
    poisoned = (own.y != label) & (np.arange(len(own.y)) % 2 == 0)
    silos[LEAVER] = _triggered(own[poisoned]) + own[~poisoned]
    of_the_class = {"class": test[test.y == label]}
    a_class = Scenario(
        name="class",
        silos=silos,
        remaining={name: rows[rows.y != label] for name, rows in silos.items()},
        targets=[Class(str(label))],
        retained=test[test.y != label],
        probes=of_the_class,
        public=public,
    )
    backdoor = _triggered(test[test.y != _BACKDOOR_LABEL])
    return [a_class, _departure("silo", silos, public, of_the_class | {"backdoor": backdoor})]


def shifted_labels(seed: int) -> Scenario:
    """Erase a silo that gives each class the label of the next class."""
    silos, public = _dealt(seed)
    silos[LEAVER] = _shifted(silos[LEAVER])
    return _departure("shifted labels", silos, public, {"shifted": _shifted(load("t10k"))})


def _dealt(seed: int, **tilt: tuple[int, float]) -> tuple[dict[str, Images], Images]:
    random = np.random.default_rng(seed)
    images = load("train")[random.permutation(60_000)]
    return deal(images[:IMAGES], random, **tilt), images[IMAGES : IMAGES + PUBLIC]


def _departure(
    name: str, silos: dict[str, Images], public: Images, probes: dict[str, Images]
) -> Scenario:
    return Scenario(
        name=name,
        silos=silos,
        remaining={silo: rows for silo, rows in silos.items() if silo != LEAVER},
        targets=[Silo(LEAVER)],
        retained=load("t10k"),
        probes=probes,
        public=public,
    )


def _halved(sets: dict[str, Images]) -> dict[str, Images]:
    return {name: images.halved() for name, images in sets.items()}


def _triggered(images: Images) -> Images:
    x = images.x.copy()
    x[:, :4, :4] = 255
    return Images(x, np.full_like(images.y, _BACKDOOR_LABEL), images.person)


def _shifted(images: Images) -> Images:
    return Images(images.x, (images.y + 1) % 10, images.person)
