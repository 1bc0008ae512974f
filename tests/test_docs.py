"""The manual's code runs, its links lead somewhere, and its reference covers the public names."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import griffe
import pytest

from agents.learners import LEARNERS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))
PACKAGES = ("tetris_gym", "agents", "regression")
NEED_TORCH = ("own-learner.md", "stable-baselines3.md", "ppo.py", "sb3", "learners/value")

# The reference's entries, each with its options.
ENTRIES = dict(re.findall(r"^::: (\S+)\n(.*)", "\n".join(page.read_text() for page in DOCS.glob("api/*.md")), re.M))


def relative(path):
    return path.relative_to(ROOT).as_posix()


def skip_without_torch(name):
    if any(part in name for part in NEED_TORCH):
        pytest.importorskip("sb3_contrib")


def blocks(page):
    """Each fenced block: the file that the reader is told to save it as, its language, and its text."""
    return re.findall(r"(?:\sas\s`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def python_blocks(page):
    return [code for _, language, code in blocks(page) if language == "python"]


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *PAGES] if python_blocks(page) and page not in TUTORIALS],
    ids=relative,
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    skip_without_torch(page.name)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", TUTORIALS, ids=relative)
def test_a_tutorial_prints_what_it_shows(page, tmp_path):
    def words(text):
        return [line.split() for line in text.splitlines()]

    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    programs, printed = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}, ""
    for file, language, text in blocks(page):
        if file:
            (tmp_path / file).write_text(text)
        elif language == "text":
            assert [line for line in words(text) if line not in words(printed)] == [], printed
        elif "pip install" not in text:  # `make check-wheel` tries the install
            printed = subprocess.check_output([*programs[language], text], cwd=tmp_path, env=environment, text=True)
    for file in re.findall(r"`([\w/]+\.(?:png|gif))`", page.read_text()):
        assert (tmp_path / file).exists()


@pytest.mark.parametrize(
    "file",
    [file for package in PACKAGES for file in sorted((ROOT / package).rglob("*.py")) if ">>> " in file.read_text()],
    ids=relative,
)
def test_the_docstrings_examples_run(file, tmp_path, monkeypatch):
    skip_without_torch(relative(file))
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(relative(file.with_suffix("")).removesuffix("/__init__").replace("/", "."))
    failed, attempted = doctest.testmod(module, verbose=False, optionflags=doctest.ELLIPSIS)
    assert failed == 0 and attempted == file.read_text().count(">>> ")


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_in_the_repository():
    every = {link for page in [*ROOT.glob("*.md"), *PAGES] for link in links(page)}
    assert [file for file, _ in every if not file.exists()] == []
    assert [(file, anchor) for file, anchor in every if anchor and anchor not in anchors(file)] == []


def test_the_index_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in links(DOCS / "index.md")} == {DOCS / "index.md"}


def test_the_reference_has_every_public_name():
    names = {path.replace(":", ".") for path in LEARNERS.values()}
    for package in (*PACKAGES, "tetris_gym.keys", "regression.two_group"):
        names |= {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    code = "\n".join(block for page in PAGES for block in python_blocks(page))
    for module, imported in re.findall(rf"^from ((?:{'|'.join(PACKAGES)})\S*) import (.*)", code, re.M):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert [name for name in names - set(ENTRIES) if not inspect.ismodule(pkgutil.resolve_name(name))] == []


def described(docstring):
    """The names under a docstring's `Args` and `Attributes`."""
    sections = griffe.Docstring(docstring or "").parse("google", warnings=False)
    listing = [section for section in sections if section.kind.value in ("parameters", "attributes")]
    return {item.name.lstrip("*") for section in listing for item in section.value if item.description}


def parameters(function):
    """Those to describe. An override with no docstring of its own passes `*args` and `**keywords` to its base."""
    every = inspect.signature(function).parameters.values()
    own = [each for each in every if function.__doc__ or each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {each.name for each in own if each.name != "self" and not each.name.startswith("_")}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in PACKAGES


@pytest.mark.parametrize("name", ENTRIES)
def test_every_parameter_is_described(name):
    skip_without_torch(name)
    thing = pkgutil.resolve_name(name)
    if not callable(thing):
        assert name.rpartition(".")[2].isupper()  # a constant, which its page describes
        return
    assert thing.__doc__
    functions = {name: thing}
    if inspect.isclass(thing):
        constructors = [each for each in (thing.__init__, thing.__new__) if inspect.isfunction(each)]
        docstrings = [inspect.getdoc(each) for each in (*filter(is_ours, thing.__mro__), *constructors)]
        if any(map(is_ours, constructors)) or hasattr(thing, "_fields"):  # not a constructor that a library supplies
            assert parameters(thing) - set().union(*map(described, docstrings)) == set()
        methods = inspect.getmembers(thing, callable) if "members: false" not in ENTRIES[name] else []
        functions = {key: method for key, method in methods if is_ours(method) and (key[0] != "_" or key == "__call__")}
    gaps = {key: parameters(each) - described(inspect.getdoc(each)) for key, each in functions.items()}
    assert {key: gap for key, gap in gaps.items() if gap} == {}


def test_the_commands_pages_are_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/document_commands.py"))
    for app in (script["stew_tetris"], script["stew_regression"]):
        stored = (DOCS / f"reference/{app.name[0]}.md").read_text()
        assert script["page"](app) == stored, "run `make docs`"


def test_the_citation_and_the_changelog_have_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version
