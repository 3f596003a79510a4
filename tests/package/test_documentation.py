"""The docs' code runs, their links lead somewhere, and every public name explains itself."""

import inspect
import re
from pathlib import Path

import matplotlib
import pytest

import quickwood
import quickwood.core

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (quickwood, quickwood.core)
    for name in module.__all__
    if callable(value := getattr(module, name))
}


def blocks(page):
    return CODE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_have_docstrings(name):
    value = PUBLIC[name]
    assert value.__doc__
    members = inspect.getmembers_static(value) if inspect.isclass(value) else []
    described = (inspect.isroutine, inspect.isdatadescriptor)
    ours = [key for key, member in members if key[0] != "_" and any(f(member) for f in described)]
    assert [key for key in ours if not inspect.getdoc(getattr(value, key))] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_help_shows_each_signature_in_a_few_lines(name):
    value = PUBLIC[name]
    methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    routines = [] if name.startswith("quickwood.core") else [value]
    routines += [method for key, method in methods if key[0] != "_"]
    assert [one for one in routines if len(str(inspect.signature(one))) > 640] == []
