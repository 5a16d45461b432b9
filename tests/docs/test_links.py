"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).parents[2]
NOT_OURS = ("dist", "runs", "shared")


def pages():
    folders = (one for one in ROOT.iterdir() if one.is_dir() and not one.name.startswith("."))
    nested = (page for one in folders if one.name not in NOT_OURS for page in one.rglob("*.md"))
    return sorted([*ROOT.glob("*.md"), *nested])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub gives the headings. A repeated one gets a number."""
    found, seen = set(), Counter()
    for heading in re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(page):
    """Yield each relative link, with the file and the anchor that it names."""
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not (parts := urlsplit(link)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            yield link, target.resolve(), unquote(parts.fragment)


def broken_links(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {link}" for page in pages() for link in broken_links(page)
    ]
    assert not broken, "\n".join(["Broken links:", *broken])


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} - linked == set()


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "other.md").write_text(
        "# The `--dir` option, and δ\n```sh\n# comment\n```\n", "utf-8"
    )
    (page := tmp_path / "page.md").write_text(
        "# Twice\n# Twice\n[a](other.md#the---dir-option-and-δ) [b](#twice-1) `[c](code.md)`\n"
        "[d](https://example.org/x) [e](gone.md) [f](other.md#comment) [g](#twice-2)\n",
        "utf-8",
    )
    assert broken_links(page) == ["gone.md", "other.md#comment", "#twice-2"]
