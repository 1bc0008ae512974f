import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import check_X_y

from regression import STEW
from regression.inputs.clean import clean_arrays

FRAME = pd.DataFrame({"size": [1.5, 2, 4], "rooms": [1, 3, 2], "new": [True, False, True]})
Y = pd.Series([0, 1, 1])


@pytest.mark.parametrize("X", [FRAME, FRAME.to_numpy(np.float32), FRAME.to_numpy(int)])
@pytest.mark.parametrize("y", [Y, Y.to_numpy(bool)])
def test_the_short_cut_gives_what_scikit_learns_checks_do(X, y):
    for ours, theirs in zip(clean_arrays(X, y), check_X_y(X, y, dtype=np.float64), strict=True):
        assert_array_equal(ours, theirs.astype(np.float64), strict=True)


@pytest.mark.parametrize(
    "X",
    [
        FRAME.assign(size=np.inf),
        FRAME.assign(size="big"),
        FRAME.astype({"rooms": "Int64"}),
        FRAME[[]],
        FRAME[:2],
        FRAME["size"],
        FRAME.to_numpy(complex),
        np.ma.masked_equal(FRAME.to_numpy(float), 1),
    ],
)
def test_anything_doubtful_is_left_to_scikit_learn(X):
    assert clean_arrays(X, Y) is None


def test_the_names_are_those_of_the_last_fit():
    model = STEW().fit(FRAME, Y)
    assert list(model.feature_names_in_) == list(FRAME) and model.n_features_in_ == 3
    assert not hasattr(model.fit(FRAME.to_numpy(float), Y), "feature_names_in_")


@pytest.mark.parametrize("shape", [(9, 3), (5, 70)])
@pytest.mark.parametrize("row", [0, 4])
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize(("cell", "message"), [(np.nan, "X contains NaN"), (-np.inf, "X contains infinity")])
def test_a_cell_that_is_not_finite_is_named_as_such(shape, row, weights, cell, message):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0])
    model = STEW().fit(X, y)
    X[row, 1] = cell
    with pytest.raises(ValueError, match=message):
        model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, sample_weight=y != row if weights else None)


def test_new_rows_must_have_the_fitted_columns():
    model = STEW().fit(FRAME, Y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(model.predict(FRAME.to_numpy(float)), model.predict(FRAME))
    with pytest.raises(ValueError, match="has 2 features"):
        model.fit(FRAME.to_numpy(float), Y).predict(np.ones((1, 2)))
