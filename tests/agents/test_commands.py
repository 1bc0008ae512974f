"""What all the subcommands share."""

import dataclasses

import pytest
from commands import output

from tetris_gym import Rules


@pytest.mark.parametrize("command", ["evaluate", "watch", "compare", "train cbmpi"])
def test_every_rule_is_an_option_with_its_description(capsys, command):
    shown = output(capsys, *command.split(), "--help")
    assert all(f"--{field.name} " in shown for field in dataclasses.fields(Rules)) and "Columns of the board" in shown
