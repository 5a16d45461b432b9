"""An additive model's curves as one SVG picture, for its model card."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from numpy.typing import NDArray

from rescind_learning.bundle.effects import Effects
from rescind_learning.data.inputs import TableInputs
from rescind_learning.models.layout import Weights
from rescind_learning.models.numpy_inference import DenseModel
from rescind_learning.models.scaling.fitting import MOST_BINS
from rescind_learning.spec.data_spec import Data, Feature
from rescind_learning.spec.model_spec import Model

_ACROSS, _WIDTH, _HEIGHT = 3, 330, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 315, 30, 175
_MOST_PANELS, _MOST_LEVELS, _MOST_LINES, _MOST_LETTERS = 300, 24, 12, 16
_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
    "#000000", "#999999", "#882255", "#117733", "#332288", "#999933",
)  # fmt: skip


@dataclass(frozen=True)
class _Panel:
    title: str
    feature: Feature
    lines: dict[str, NDArray[np.float64]]
    """The effects along the feature's values, under each line's name."""


def plot_curves(model: Model, data: Data, weights: Weights, slope: float = 1) -> bytes:
    panels = list(_panels(model, data, Effects.of(model, DenseModel(model, data, weights), slope)))
    # One scale for all, so that a feature that matters little looks flat.
    reach = max(1e-9, *(abs(line).max() for one in panels for line in one.lines.values()))
    panels = sorted(panels, key=lambda one: -max(map(np.ptp, one.lines.values())))[:_MOST_PANELS]
    width, height = _ACROSS * _WIDTH, math.ceil(len(panels) / _ACROSS) * _HEIGHT
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"font-family": "sans-serif", "font-size": "10"}
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    for place, panel in enumerate(panels):
        row, column = divmod(place, _ACROSS)
        _draw(
            SubElement(svg, "g", transform=f"translate({column * _WIDTH} {row * _HEIGHT})"),
            panel,
            reach,
        )
    return bytes(tostring(svg, encoding="utf-8"))


def _panels(model: Model, data: Data, effects: Effects) -> Iterator[_Panel]:
    names = list(data.features)
    classes = list(data.label.classes)
    outputs = (
        dict(enumerate(classes[:_MOST_LINES])) if len(classes) > 2 else {len(classes) // 2: ""}
    )

    def line(term: int, along: str, output: int, others: dict[str, float]) -> NDArray[np.float64]:
        values = _values(data.features[along])
        cells = np.zeros((len(values), len(names)), np.float32)
        for name, value in (others | {along: values}).items():
            cells[:, names.index(name)] = value
        inputs = TableInputs(cells, data)[np.arange(len(cells))]
        return effects.on(inputs, np.full(len(cells), output))[:, term]

    for term, (name, feature) in enumerate(data.features.items()):
        yield _Panel(name, feature, {own: line(term, name, n, {}) for n, own in outputs.items()})
    for term, pair in enumerate(model.pairs or (), start=len(names)):
        by, along = sorted(pair, key=lambda name: len(_values(data.features[name])))
        for output, own in outputs.items():
            lines = {
                text: line(term, along, output, {by: value})
                for value, text in _ticks(data.features[by])[:_MOST_LINES]
            }
            yield _Panel(
                f"{effects.terms[term]}{f': {own}' * bool(own)}, along {along}",
                data.features[along],
                lines,
            )


def _values(feature: Feature) -> NDArray[np.float64]:
    return (
        np.linspace(-1, 1, MOST_BINS + 1)
        if feature.axis
        else np.arange(len(feature.levels), dtype=np.float64)
    )


def _ticks(feature: Feature) -> list[tuple[float, str]]:
    if axis := feature.axis:
        return [(at, axis.name_of(float(axis.unscaled(at)), 3)) for at in (-1, -0.5, 0, 0.5, 1)]
    return list(enumerate(feature.levels))


def _draw(group: Element, panel: _Panel, reach: float) -> None:
    values, ticks, title = _values(panel.feature), _ticks(panel.feature), panel.title
    shown = np.arange(len(values))
    if panel.feature.axis:
        across = np.interp(values, (-1, 1), (_LEFT, _RIGHT))
        labels = [(float(np.interp(at, values, across)), text) for at, text in ticks]
    else:
        sizes = np.abs(list(panel.lines.values())).max(axis=0)
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
        across = _LEFT + (_RIGHT - _LEFT) * (np.arange(len(shown)) + 0.5) / len(shown)
        labels = [(x, ticks[level][1]) for x, level in zip(across, shown, strict=True)]
        title += f" (the largest {len(shown)} of {len(values)})" * (len(shown) < len(values))
    _text(group, title[:60], _LEFT, _TOP - 14, {"font-weight": "bold"})
    for effect in (-reach, 0, reach):
        y = _down([effect], reach)[0]
        SubElement(group, "path", d=f"M{_LEFT} {y:.1f}H{_RIGHT}", stroke="#ccc")
        _text(
            group,
            f"{effect:,.0f}" if reach >= 100 else f"{effect:.3g}",
            _LEFT - 4,
            y + 3,
            {"text-anchor": "end"},
        )
    for x, text in labels:
        turned = {"text-anchor": "end", "transform": f"rotate(-60 {x:.1f} {_BOTTOM + 8})"}
        _text(group, text[:_MOST_LETTERS], x, _BOTTOM + 8, turned)
    for place, ((name, line), colour) in enumerate(
        zip(panel.lines.items(), _COLOURS, strict=False)
    ):
        points = [
            f"{x:.1f} {y:.1f}" for x, y in zip(across, _down(line[shown], reach), strict=True)
        ]
        path = f"M{'L'.join(points)}" if panel.feature.axis else "".join(f"M{p}h0" for p in points)
        stroke = {"stroke-width": "1.5" if panel.feature.axis else "6", "stroke-linecap": "round"}
        SubElement(group, "path", stroke, d=path, stroke=colour, fill="none")
        if name:
            row, column = divmod(place, 4)
            _text(group, name[:12], _LEFT + 66 * column, _TOP + 10 * (row + 1), {"fill": colour})


def _down(effects: Sequence[float] | NDArray[np.float64], reach: float) -> NDArray[np.float64]:
    return np.interp(effects, (-reach, reach), (_BOTTOM, _TOP))


def _text(group: Element, text: str, x: float, y: float, style: dict[str, str]) -> None:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    SubElement(group, "text", style, x=f"{x:.1f}", y=f"{y:.1f}").text = printable
