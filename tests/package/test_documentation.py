"""The docs' code runs, their links lead somewhere, and every public name explains itself."""

import doctest
import inspect
import re
from contextlib import chdir

import matplotlib
import pytest

import quickwood
import quickwood.core
import quickwood.dask
from manual import PAGES, ROOT, names_in, prose, python_blocks, table

TUTORIAL = ROOT / "docs" / "tutorial.md"
FIGURE = re.compile(r"^(.*)  # (0\.\d\d)\b.*", re.MULTILINE)
"""A line whose comment gives its value. The tutorial argues from these, so they are checked."""
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (quickwood, quickwood.core, quickwood.dask)
    for name in module.__all__
    if callable(value := getattr(module, name))
}


@pytest.fixture
def scratch(tmp_path):
    """Lets examples write files and draw pictures."""
    matplotlib.use("agg")
    with chdir(tmp_path):
        yield


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    """What GitHub, and the site, make of the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken(targets):
    return [
        f"{path.name}#{anchor}"
        for path, anchor in targets
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, scratch):
    names = {"__name__": "__main__"}
    for block in python_blocks(page):
        code = FIGURE.sub(r'assert f"{\1:.2f}" == "\2"', block) if page == TUTORIAL else block
        exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert broken(links(page)) == []


def test_the_pages_that_the_source_names_exist():
    files = [*ROOT.glob("python/**/*.py"), *ROOT.glob("src/**/*.rs")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    named = re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", source)
    assert named and broken((ROOT / path, anchor) for path, anchor in named) == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in links(readme)} == {readme}


def test_the_estimators_that_the_readme_recommends_exist():
    named = {name for row in table("README.md", "To") for name in names_in(row["Use"])}
    assert named <= set(quickwood.__all__)


def test_the_reference_lists_every_public_name():
    sources = (page.read_text(encoding="utf-8") for page in ROOT.glob("docs/site/*.rst"))
    listed = re.findall(r"^   ~(quickwood[\w.]+)$", "".join(sources), re.MULTILINE)
    assert PUBLIC.keys() - listed == set()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_runs(name, scratch):
    if name == "quickwood.register_skl2onnx":
        # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    section = inspect.cleandoc(PUBLIC[name].__doc__).partition("\nExamples\n--------\n")[2]
    assert name.rpartition(".")[2] in section
    example = doctest.DocTestParser().get_doctest(section, {}, name, None, None)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried > 0 and failed == 0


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
