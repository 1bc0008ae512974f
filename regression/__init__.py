"""Shrinkage toward equal weights (STEW): estimators, their rivals, and the studies that compare them.

Names load on first use, so that importing a light module of this package does not load scikit-learn or SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regression import two_group
    from regression.conditional_logit import ConditionalLogit, ConditionalLogitCV
    from regression.estimators import STEW, STEWCV, EqualWeights, TotalVariation

__all__ = ["STEW", "STEWCV", "ConditionalLogit", "ConditionalLogitCV", "EqualWeights", "TotalVariation", "two_group"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "two_group":
        return import_module("regression.two_group")
    home = "conditional_logit" if name.startswith("ConditionalLogit") else "estimators"
    return getattr(import_module(f"regression.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
