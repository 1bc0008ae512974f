"""One module for each learning algorithm."""

import pkgutil
from typing import TYPE_CHECKING

from regression.errors import Refusal

if TYPE_CHECKING:
    from agents.learner import Learner

LEARNERS = {
    "m-learning": "agents.learners.m_learning:MLearning",
    "cbmpi": "agents.learners.cbmpi:CBMPI",
    "dpi": "agents.learners.cbmpi:DPI",
    "cross-entropy": "agents.learners.cross_entropy:CrossEntropy",
    "ppo": "agents.learners.ppo:PPO",
    "value": "agents.learners.value:ValueIteration",
}


def learner_class(name: str) -> "type[Learner]":
    if name not in LEARNERS:
        raise Refusal(f"unknown agent {name!r}; the agents are {', '.join(LEARNERS)}")
    return pkgutil.resolve_name(LEARNERS[name])
