"""Imports run one way, and the commands' help loads nothing heavy."""

import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ALLOWED = {"tetris_gym": set(), "regression": set(), "agents": {"tetris_gym", "regression"}}


def imported(folder, names):
    """Which of these top-level names the Python and Cython sources in a folder import."""
    sources = [file for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".pyx", ".pxd", ".pxi", ".pyi")]
    assert sources
    pattern = rf"^\s*(?:from|import|cimport)\s+({'|'.join(names)})\b"
    return {name for file in sources for name in re.findall(pattern, file.read_text(), re.MULTILINE)}


@pytest.mark.parametrize("package", ALLOWED)
def test_the_direction_of_imports(package):
    assert imported(package, [*ALLOWED, "benchmarks", "scripts"]) - {package} == ALLOWED[package]


@pytest.mark.parametrize(
    "command",
    [
        "agents --help",
        "agents train ppo --help",
        "agents train value --help",
        "agents compare --help",
        "regression --help",
    ],
)
def test_help_loads_nothing_heavy(command):
    package, *tokens = command.split()
    code = f"""
import sys, {package}.cli
sys.argv[1:] = {tokens}
assert {package}.cli.main() == 0
assert not {{"torch", "scipy", "sklearn", "matplotlib", "pandas", "joblib", "distributed"}} & set(sys.modules)
"""
    assert "Usage" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("package", ALLOWED)
def test_dir_lists_the_public_names(package):
    module = importlib.import_module(package)
    assert set(module.__all__) <= set(dir(module)) and all(hasattr(module, name) for name in module.__all__)


@pytest.mark.parametrize("package", ["agents", "regression"])
def test_the_commands_give_their_version(package, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["command", "--version"])
    assert importlib.import_module(f"{package}.cli").main() == 0
    assert capsys.readouterr().out.strip() == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_no_package_has_more_than_fourteen_loose_modules():
    for package in ALLOWED:
        for marker in (ROOT / package).rglob("__init__.py"):
            modules = {file.stem for file in marker.parent.iterdir() if file.suffix in (".py", ".pyx", ".pxd", ".pxi")}
            assert len(modules) <= 14, marker.parent
