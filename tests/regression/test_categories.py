import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from regression.categories import MAX_LEVELS, encode, find_levels


def test_the_first_level_is_the_base_and_missing_cells_stay_missing():
    frame = pd.DataFrame({"size": [1.5, None, 3, 4], "colour": ["red", "blue", None, "green"], "kind": "same"})
    X, names = encode(frame, find_levels(frame))
    assert names == ["size", "colour=green", "colour=red"]
    assert_array_equal(X, [[1.5, 0, 1], [np.nan, 0, 0], [3, np.nan, np.nan], [4, 1, 0]])


def test_new_rows_are_coded_by_the_stored_levels():
    levels = {"colour": ["blue", "green", "red"]}
    assert_array_equal(encode(pd.DataFrame({"colour": ["red"]}), levels)[0], [[0, 1]])
    with pytest.raises(ValueError, match="'colour' has the level 'pink'"):
        encode(pd.DataFrame({"colour": ["red", "pink"]}), levels)


def test_a_column_of_labels_is_refused():
    with pytest.raises(ValueError, match=f"at most {MAX_LEVELS}"):
        find_levels(pd.DataFrame({"id": [f"row {i}" for i in range(MAX_LEVELS + 1)]}))
