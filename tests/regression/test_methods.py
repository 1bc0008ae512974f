from pathlib import Path

import numpy as np
import pytest
from regression_cases import random_problem

from regression import rivals
from regression.methods import METHODS, compared_in
from regression.solvers.tuning import Folds

TABLE = Path(__file__).parents[1] / "fixtures/cases/excel-files/utf8.csv"


@pytest.mark.parametrize("method", [method for method in METHODS if method.option], ids=lambda method: method.option)
def test_an_entry_says_what_fit_does(command, method):
    assert (method.paths is None) != (method.weights is None)
    fit = ("fit", TABLE, "--target", "rent", "--model", method.option, "--no-compare", "--json")
    assert (command(*fit)["directions"] is not None) == method.directed
    if method.takes_alpha:
        assert command(*fit, "--alpha", 2)["alpha"] == 2
    else:
        assert "takes no --alpha" in command(*fit, "--alpha", 2, status=1)


def test_the_lassos_relatives_are_solved_together_and_each_once(monkeypatch):
    counts, solver = [], rivals.lasso_paths

    def counted(problems, alphas, nets, tolerance):
        counts.append(len(nets))
        return solver(problems, alphas, nets, tolerance)

    monkeypatch.setattr(rivals, "lasso_paths", counted)
    rivals.fit_methods(Folds(*random_problem(30, 4)), compared_in("real"), [None, np.ones(4)])
    assert counts == [6]  # the lasso, three elastic nets, and a non-negative lasso for each set of directions
