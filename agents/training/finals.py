"""How the final policy of a replication reaches the caller: from its stored form, or as the object itself."""

import pickle
from dataclasses import dataclass
from typing import Any, NoReturn

from agents.policies.base import Policy
from agents.policies.files import Code, Stored, decode_policy, missing_code
from regression.errors import Refusal


class Carried:
    """A user's policy on its way back from a worker. It is never written to disk, and a failure costs no score."""

    def __init__(self, policy: Policy | bytes) -> None:
        self._policy = policy

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            return Carried, (self._policy if isinstance(self._policy, bytes) else cloudpickle.dumps(self._policy),)
        except Exception as error:  # whatever the user's object raises
            return Carried, (Unavailable(f"it could not be sent back from its worker ({error}): give jobs=1"),)

    def open(self) -> Policy:
        return pickle.loads(self._policy) if isinstance(self._policy, bytes) else self._policy


@dataclass(frozen=True)
class Unavailable(Policy):
    """Stands in for a policy that is gone, and says why when it is asked to play."""

    cause: str

    def actions(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Refusal(f"this policy is not available: {self.cause}")

    simulator = __call__ = actions


@dataclass(frozen=True)
class Final:
    stored: Stored | None
    carried: Carried | None
    code: Code

    def open(self) -> Policy:
        if self.carried is not None:
            return self.carried.open()
        if self.stored is None:
            return Unavailable("its scores were reused, and it was not saved, for lack of `to_json` and `from_json`")
        if missing := missing_code(self.stored, self.code):
            return Unavailable(f"it needs {' and '.join(missing)}: open its file with load_policy(path, code=[...])")
        return decode_policy(self.stored, self.code)
