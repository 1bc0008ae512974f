import subprocess
import sys
from pathlib import Path

import tetris_gym

PACKAGE = Path(tetris_gym.__file__).parent


def test_the_engine_never_mentions_gymnasium():
    suffixes = (".py", ".pyi", ".pyx", ".pxd", ".pxi")
    sources = [file for file in (PACKAGE / "engine").rglob("*") if file.suffix in suffixes]
    assert sources
    for word in ("gymnasium", "resetneeded", "adapters"):
        assert [file.name for file in sources if word in file.read_text().lower()] == []


def test_importing_the_package_loads_none_of_its_modules():
    code = "import sys, tetris_gym; print([name for name in sys.modules if name.startswith('tetris_gym.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_system_without_fork_can_use_threads():
    code = """
import os, concurrent.futures.thread, gymnasium, secrets
del os.register_at_fork
gymnasium.make_vec("tetris_gym:StewTetris-v0", 1024, jobs=2).reset()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
