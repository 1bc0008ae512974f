"""Data for the regression tests, and the obvious dense formulas that the fast solvers must agree with."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from regression.solvers.penalty import stew_matrix


def random_problem(n, p, seed=0, noise=1.0):
    """Correlated columns in mixed units and of mixed signs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    y = X @ rng.uniform(-1, 2, p) + noise * rng.normal(size=n) + 3
    return (X + rng.normal(size=p)) * rng.choice([-30, -1, 0.1, 5], p), y


def made_up_table(case, file="t.csv"):
    return pd.read_csv(Path(__file__).parents[1] / "fixtures" / "cases" / case / file)


def reference_case(reference_dir, name):
    """A file of another solver's answers, with its standardized X and y."""
    case = json.loads((reference_dir / "reference" / "regression" / f"{name}.json").read_text())
    table = pd.read_csv(reference_dir / "data" / "regression" / case["data"]).head(case["n_rows"])
    table = table[[*case["predictors"], case["target"]]].to_numpy(float)
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return case, table[:, :-1], table[:, -1]


def directed(X, y, directions=None):
    """The directed, standardized columns that vary, the centred y, and what turns their weights into coefficients."""
    live = np.ptp(X, axis=0) > 0
    centred, y = X[:, live] - X[:, live].mean(axis=0), y - y.mean()
    signs = np.where(centred.T @ y < 0, -1, 1) if directions is None else np.asarray(directions)[live]
    factors = signs / centred.std(axis=0)
    return centred * factors, y, np.eye(X.shape[1])[:, live] * factors


def dense_stew(X, y, alpha, directions=None):
    Z, centred, back = directed(X, y, directions)
    coef = back @ np.linalg.solve(Z.T @ Z + alpha * stew_matrix(Z.shape[1]), Z.T @ centred)
    return coef, y.mean() - X.mean(axis=0) @ coef


def penalty_matrix(directions, unpenalized=()):
    """The sum over known pairs of (d_i b_i - d_j b_j)^2, and k b_j^2 for each unknown column, as a quadratic form."""
    d = np.asarray(directions, float)
    known, matrix = np.flatnonzero(d), np.zeros((len(d), len(d)))
    for i, j in combinations(known, 2):
        matrix[np.ix_([i, j], [i, j])] += np.outer([d[i], -d[j]], [d[i], -d[j]])
    for j in set(range(len(d))) - {*known, *unpenalized}:
        matrix[j, j] = max(len(known), 1)
    return matrix
