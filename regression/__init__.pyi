from . import two_group
from .conditional_logit import ConditionalLogit, ConditionalLogitCV
from .estimators import STEW, STEWCV, BayesianSTEW, EqualWeights, LogisticSTEW, LogisticSTEWCV, TotalVariation

__all__ = [
    "STEW",
    "STEWCV",
    "BayesianSTEW",
    "ConditionalLogit",
    "ConditionalLogitCV",
    "EqualWeights",
    "LogisticSTEW",
    "LogisticSTEWCV",
    "TotalVariation",
    "two_group",
]
