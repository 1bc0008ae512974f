import os
import subprocess
import sys

import pytest

from tetris_gym import Simulator
from tetris_gym.engine import instruction_sets


def test_the_variable_chooses_the_kernel(kernel):
    code = "import tetris_gym; print(tetris_gym.Simulator().engine.kernel_name)"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"STEW_KERNEL": kernel}) == (
        f"{kernel}\n".encode()
    )


def test_an_unknown_kernel_is_refused(monkeypatch):
    monkeypatch.setattr(instruction_sets, "KERNEL", "sse9")
    with pytest.raises(ValueError, match=r"STEW_KERNEL .* baseline.*'sse9'"):
        Simulator()


@pytest.mark.parametrize("built", range(1, len(instruction_sets.KERNELS)))
@pytest.mark.parametrize("asked", ["", instruction_sets.KERNELS[-1]])
def test_a_kernel_that_was_not_built_gives_way_to_the_next_best(built, asked):
    missing = [f"{instruction_sets.ENGINE_KERNEL}_{name}" for name in instruction_sets.KERNELS[built:]]
    code = f"""
import sys, tetris_gym
sys.modules.update(dict.fromkeys({missing}))
print(tetris_gym.KERNEL, tetris_gym.Simulator().engine.kernel_name)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"STEW_KERNEL": asked}, text=True)
    assert printed.split() == [instruction_sets.KERNELS[built - 1]] * 2
