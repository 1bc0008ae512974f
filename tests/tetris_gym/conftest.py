import pytest

from tetris_gym.engine import game


@pytest.fixture(params=game.KERNELS, scope="module")
def kernel(request):
    """Runs a test on each kernel that this processor has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(game, "KERNEL", request.param)
        yield request.param
