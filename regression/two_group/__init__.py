"""Inputs that come in groups, each with its own penalty or prior.

The four functions are those of Radford Neal's first assignment for STA 414/2104 (Toronto, 2013). The estimators
take any number of groups.
"""

from regression.two_group.estimators import GroupBayesianRidge, GroupRidgeCV
from regression.two_group.grids import (
    bayes_log_marginal_likelihood,
    bayes_test_errors,
    ridge_cv_errors,
    ridge_test_errors,
)

__all__ = [
    "GroupBayesianRidge",
    "GroupRidgeCV",
    "bayes_log_marginal_likelihood",
    "bayes_test_errors",
    "ridge_cv_errors",
    "ridge_test_errors",
]
