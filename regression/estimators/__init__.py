"""STEW and its relatives as scikit-learn estimators."""

from regression.estimators.bayesian import BayesianSTEW
from regression.estimators.linear import STEW, STEWCV, EqualWeights, TotalVariation
from regression.estimators.logistic import LogisticSTEW, LogisticSTEWCV

__all__ = ["STEW", "STEWCV", "BayesianSTEW", "EqualWeights", "LogisticSTEW", "LogisticSTEWCV", "TotalVariation"]
