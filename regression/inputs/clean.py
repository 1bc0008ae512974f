"""A short cut for data that need no checking. scikit-learn's checks take longer than a small fit."""

import math
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from regression.inputs.labels import column_names
from regression.solvers.least_squares import Array


def training_arrays(
    model: BaseEstimator, X: Any, y: Any, y_numeric: bool = True, least_rows: int = 1, scan: bool = True
) -> tuple[Array, Any]:
    """scikit-learn's `validate_data` for `fit`: X as doubles, in CSR form if it is sparse, and y in its own type.

    Without `scan`, X may still hold NaN or infinity. That spares a pass over it, for a caller who will notice them.
    """
    clean = clean_arrays(X, y, scan)
    if clean is None or len(clean[0]) < least_rows:
        return validate_data(
            model, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=y_numeric, ensure_min_samples=least_rows
        )
    if isinstance(X, np.ndarray):
        model.n_features_in_ = X.shape[1]
        vars(model).pop("feature_names_in_", None)  # from an earlier fit
    else:
        validate_data(model, X, y, skip_check_array=True)  # records the columns' names
    return clean[0], np.asarray(y)


def new_rows(model: BaseEstimator, X: Any) -> Any:
    """scikit-learn's `validate_data` for `predict`: X as an array of floats, or a sparse matrix."""
    if hasattr(model, "coef_") and _holds_plain_numbers(X) and X.size and _has_the_fitted_columns(model, X):
        rows = X if type(X) is np.ndarray and X.dtype == np.float32 else _as_doubles(X)
        if _is_finite(rows):
            return rows
    check_is_fitted(model, "coef_")
    return validate_data(model, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32])


def clean_arrays(X: Any, y: Any, scan: bool = True) -> tuple[Array, Array] | None:
    """X and y as doubles, if they are a table and a column of finite numbers. Otherwise None. See above for `scan`."""
    if not (_holds_plain_numbers(X) and _holds_plain_numbers(y)):
        return None
    if X.ndim != 2 or 0 in X.shape or y.shape != X.shape[:1]:
        return None
    X, y = _as_doubles(X), _as_doubles(y)
    return (X, y) if _is_finite(y) and (not scan or _is_finite(X)) else None


def _has_the_fitted_columns(model: BaseEstimator, X: Any) -> bool:
    if hasattr(model, "feature_names_in_"):
        return column_names(X) == model.feature_names_in_.tolist()
    return type(X) is np.ndarray and X.shape[1:] == (model.n_features_in_,)


def _is_finite(values: Array) -> bool:
    """A sum of squares is finite only if all its terms are. If it overflows, scikit-learn takes a closer look."""
    if not values.flags.forc:
        return math.isfinite(np.einsum("ij->" if values.ndim == 2 else "i->", values))
    flat = values.ravel("K")
    return math.isfinite(np.vdot(flat, flat))


def _holds_plain_numbers(data: Any) -> bool:
    """Whether it is an array, data frame or series of NumPy's own real types: nothing masked, sparse or nullable."""
    if type(data) is np.ndarray:
        return data.dtype.kind in "biuf"
    pandas = sys.modules.get("pandas")  # if it is not loaded, nothing is a data frame
    if pandas is None or type(data) not in (pandas.DataFrame, pandas.Series):
        return False
    dtypes = set(data.dtypes.tolist()) if data.ndim == 2 else {data.dtype}
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def _as_doubles(data: Any) -> Array:
    return data.astype(np.float64, copy=False) if isinstance(data, np.ndarray) else data.to_numpy(np.float64)
