import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_dir():
    """The folder that holds `data/` and `reference/`: public data sets and other software's answers."""
    if "STEW_REFERENCE_DIR" not in os.environ:
        pytest.skip("STEW_REFERENCE_DIR is not set")
    return Path(os.environ["STEW_REFERENCE_DIR"]).resolve()
