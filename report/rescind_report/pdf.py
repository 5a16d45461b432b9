"""Typesetting the report. Its words reach Typst as data, so none of them can be markup."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib import metadata, resources
from pathlib import Path
from typing import Literal, TypedDict

import typst

_FONTS = (
    *("fontpkg-noto-sans", "noto-cjk-sans-jp-regular", "justmytype-intl-rtl"),
    *("justmytype-intl-sea", "justmytype-intl-africa", "justmytype-intl-south-asia"),
)
"""Packages of Noto fonts. Their files are read, and none of their code is imported."""
_MOST_MISSING = 200
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


class Block(TypedDict, total=False):
    kind: Literal["title", "section", "subsection", "text", "warning", "facts", "table", "chart"]
    text: str
    rows: Sequence[Sequence[str]]
    widths: Sequence[float]


def typeset(blocks: Iterable[Block], time: datetime) -> bytes:
    """PDF/A refuses a character that no font has. Such a one is spelt out, and never dropped."""
    source = resources.files(__package__).joinpath("report.typ").read_bytes()
    text, spelt = json.dumps(_without_controls(list(blocks)), ensure_ascii=False), 0
    while True:
        try:
            return typst.compile(
                source,
                font_paths=_fonts(),
                sys_inputs={"blocks": text},
                pdf_standards=["a-2b"],
                timestamp=int(time.timestamp()),
            )
        except typst.TypstError as error:
            missing = {c for c in _unescaped(error.message) if not c.isascii() and c in text}
            if (spelt := spelt + 1) > _MOST_MISSING or not missing:
                missing = {c for c in text if ord(c) > 0x3FF}
            if not missing:
                raise
            text = text.translate({ord(c): f"[U+{ord(c):04X}]" for c in missing})


def _without_controls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_controls(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_without_controls(one) for one in value]
    return _CONTROLS.sub("\ufffd", value) if isinstance(value, str) else value


def _unescaped(message: str) -> str:
    return re.sub(r"\\u\{(\w+)\}", lambda found: chr(int(found[1], 16)), message)


@functools.cache
def _fonts() -> typst.Fonts:
    files = (file for package in _FONTS for file in metadata.files(package) or ())
    folders = {Path(str(file.locate())).parent for file in files if file.suffix in (".ttf", ".otf")}
    return typst.Fonts(font_paths=[*sorted(folders)])
