import pytest

from tetris_gym.engine import instruction_sets


@pytest.fixture(params=instruction_sets.KERNELS, scope="module")
def kernel(request):
    """Runs a test on each kernel that this processor has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(instruction_sets, "KERNEL", request.param)
        yield request.param
