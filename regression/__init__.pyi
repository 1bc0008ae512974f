from . import two_group
from .conditional_logit import ConditionalLogit, ConditionalLogitCV
from .estimators import STEW, STEWCV, EqualWeights, TotalVariation

__all__ = ["STEW", "STEWCV", "ConditionalLogit", "ConditionalLogitCV", "EqualWeights", "TotalVariation", "two_group"]
