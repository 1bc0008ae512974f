import json

import pytest

from regression.cli import app
from regression.terminal import run_command


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `stew-regression` in an empty folder. Gives its output, or its message if it is expected to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found = run_command(app, list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return run
