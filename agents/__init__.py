"""Policies, their evaluation, and the algorithms that learn them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.comparison import compare
    from agents.learner import Learner, Run
    from agents.policies.base import Policy
    from agents.policies.files import load_policy, save_policy
    from agents.policies.linear import LinearPolicy
    from agents.scoring.games import Evaluation, evaluate
    from agents.training import Training, train

__all__ = [
    "Evaluation",
    "Learner",
    "LinearPolicy",
    "Policy",
    "Run",
    "Training",
    "compare",
    "evaluate",
    "load_policy",
    "save_policy",
    "train",
]
_MODULES = ("policies.linear", "policies.files", "scoring.games", "learner", "training", "comparison")


def __getattr__(name: str) -> Any:
    """Load the public names on first use, so that `--help` need not wait for them."""
    if name in __all__:
        for module in _MODULES:
            if (found := getattr(importlib.import_module(f"agents.{module}"), name, None)) is not None:
                return found
    raise AttributeError(f"module 'agents' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
