"""Checks that every relative link in the README and the manual leads to a file, and to a heading if it names one."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def without_code_blocks(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def relative_links(page: Path) -> list[tuple[Path, str]]:
    """Return the file and the anchor of each link on the page."""
    prose = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    links = (link.partition("#") for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link)
    return [((page.parent / file if file else page).resolve(), anchor) for file, _, anchor in links]


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", without_code_blocks(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in relative_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert {page.resolve() for page in manual} <= {file for file, _ in relative_links(readme)}
