"""A policy that does not learn, in the shape of a learner, so that it meets the same games as those that do."""

import hashlib
from collections.abc import Iterator

from agents.learner import Learner, Run
from agents.policies.base import Policy
from agents.policies.files import encode_policy, missing_code, why_unsavable
from regression.storage import to_json


class Fixed(Learner):
    """Its one setting is a checksum of the policy, or None for a user's code, whose state cannot be known."""

    name = "fixed policy"
    revision = 1
    iterations = 1
    __slots__ = ("policy",)  # which is no setting

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        stored = None if why_unsavable(policy) else encode_policy(policy)
        is_known = stored is not None and not missing_code(stored, ())
        self.checksum = hashlib.sha256(to_json(stored).encode()).hexdigest()[:16] if is_known else None

    @property
    def told(self) -> str:
        return "its whole policy"

    def learn(self, run: Run) -> Iterator[tuple[Policy, int]]:
        yield self.policy, 0
