import re
from pathlib import Path

import pytest

import lora_kit
from scripts import kit_page, options_page
from tests.support.samples import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = ("notebook_builder", "lora_kit", "components", "templates", "benchmarks", "scripts", "tests", ".ci")
TEXT_SUFFIXES = ("", ".py", ".pyi", ".jinja", ".js", ".css", ".json", ".toml", ".txt", ".yaml")


def prose_of(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors_of(page: Path) -> list[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links_of(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


def resolves(link: str, page: Path) -> bool:
    """An anchor must be that of exactly one heading."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchors_of(target).count(anchor) == 1)


def test_the_options_page_is_current():
    written = options_page.PAGE.read_text(encoding="utf-8")
    assert written == options_page.options_page(), "Run: python -m scripts.options_page"


def test_the_list_of_lora_kits_names_is_current():
    written = kit_page.PAGE.read_text(encoding="utf-8")
    assert written == kit_page.kit_page(written), "Run: python -m scripts.kit_page"
    assert [name for name in dir(lora_kit) if f"`{name}`" not in written] == []


def test_the_list_follows_imports_and_keeps_the_opening(tmp_path):
    (tmp_path / "io").mkdir()
    (tmp_path / "__init__.pyi").write_text("from .io import read as read, MAX_ROWS as MAX_ROWS")
    (tmp_path / "io/__init__.py").write_text("from ..files import read\nMAX_ROWS = 5")
    (tmp_path / "files.py").write_text('def read():\n    """Drops <a> and `<b>`.\n\n    More."""')
    page = kit_page.kit_page(f"Opening.\n\n{kit_page.HEADING}\n\n- `gone`", tmp_path)
    assert page.startswith("Opening.\n") and "gone" not in page
    assert page.endswith("### io\n\n- `read`: Drops &lt;a> and `<b>`.\n\nConstants: `MAX_ROWS`.\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(PAGES[1:]) - linked == set()


def test_every_docs_path_in_the_source_exists():
    files = [*ROOT.glob("*"), *(file for folder in SOURCES for file in (ROOT / folder).rglob("*"))]
    named = [
        (file.relative_to(ROOT).as_posix(), link)
        for file in files
        if file.is_file() and file.suffix in TEXT_SUFFIXES
        for link in re.findall(r"\bdocs/[\w/-]+\.(?:md|png)(?:#[\w-]+)?", file.read_text("utf-8", "replace"))
    ]
    assert named and [(file, link) for file, link in named if not resolves(link, ROOT / "README.md")] == []
