"""The manual: its snippets run, its links lead somewhere, and its reference is complete."""

import importlib
import re
from pathlib import Path

import pytest

import jgscm

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILES = {"model.xml": "-> X; k; X -> ; X; k = 2; X = 0"}  # what the pages take a reader to have, in Antimony


def snippets(page):
    """Each block, on the lines that it has in the page, so that a traceback points there."""
    text = page.read_text("utf-8")
    blocks = (block for block in FENCE.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def as_sbml(text):
    import antimony

    assert antimony.loadAntimonyString(text) >= 0
    return antimony.getSBMLString(antimony.getMainModuleName())


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(as_sbml(text), "utf-8")
    names = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, page, "exec"), names)
    assert names["jgscm"] is jgscm


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_named_scripts_exist():
    pattern = r"\b(?:examples|benchmarks|tests)/[\w/]+(?:\.py)?"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text("utf-8"))}
    assert named and not [path for path in named if not (ROOT / path).exists()]


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path, _ in links(ROOT / "README.md")}
    assert not set(ROOT.glob("docs/*.md")) - listed


def test_the_reference_has_exactly_the_public_names():
    documented = {}
    for module, section in re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", prose(ROOT / "docs/api.md"), re.M | re.S):
        cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        documented[module] = {name for cell in cells for name in re.findall(r"`(\w+)[^`]*`", cell)}
    packages = ["jgscm", *(f"jgscm.{name}" for name in set(dir(jgscm)) - set(jgscm.__all__))]
    assert set(documented) == set(packages)
    for module in map(importlib.import_module, packages):
        assert documented[module.__name__] == set(module.__all__)
        assert all(hasattr(module, name) for name in module.__all__)
