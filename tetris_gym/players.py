"""Calls into a user's own code, a feature or a policy: its name in errors, and the checks on what it returns."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetris_gym.errors import Refusal

if TYPE_CHECKING:
    from tetris_gym.rules import Rules
    from tetris_gym.simulator import Simulator
    from tetris_gym.states import States

PolicyFunction = Callable[[Any, NDArray[np.bool_]], ArrayLike]

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@runtime_checkable
class Player(Protocol):
    """A policy that chooses from states, as `agents.Policy` does."""

    def simulator(self, rules: "Rules", jobs: int | None = None) -> "Simulator": ...

    def actions(self, simulator: "Simulator", states: "States") -> NDArray[np.integer]: ...


def name_of(code: object) -> str:
    """A function's name. A `partial` has that of its function, and any other object that of its class."""
    name = getattr(code, "__name__", None)
    if isinstance(name, str):
        return name
    return name_of(code.func) if isinstance(code, functools.partial) else type(code).__name__


class Calling:
    """Within `with Calling("policy", name):` an error keeps its type and its traceback, and gains a note."""

    def __init__(self, role: str, name: str) -> None:
        self.role, self.name = role, name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Exception):
            note = f"This was raised by the {self.role} {self.name!r}."
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)


def feature_values(name: str, returned: object, count: int) -> NDArray[np.float32]:
    """A private copy of what a feature returned for `count` afterstates."""
    values = _one_each(f"the feature {name!r}", "a number", "afterstates", "biuf", returned, count)
    if values.dtype.kind == "f" and not float(np.abs(values).max(initial=0)) <= _LARGEST_FLOAT32:
        fault = "NaN" if np.isnan(values).any() else "a number that is infinite, or too large for float32"
        raise Refusal(f"the feature {name!r} returned {fault}")
    return values.astype(np.float32)


def ask(
    name: str, choose: Callable[..., object], shown: Sequence[Any], count: int, actions: int, games: Any = None
) -> NDArray[np.int64]:
    """Call a policy with what it is `shown` of `count` games, and with their `GameRows` if it remembers them.

    Returns a private copy of its answer, checked against the number of `actions`.
    """
    try:
        returned = choose(*shown) if games is None else choose(*shown, games=games)
    except Exception:
        with Calling("policy", name):  # only now: entering it costs as much as a placement
            raise
    chosen = _one_each(f"the policy {name!r}", "an action", "games", "iuf", returned, count)
    if chosen.dtype.kind == "f":
        fault = "NaN" if np.isnan(chosen).any() else chosen.dtype
        raise Refusal(f"the policy {name!r} returned {fault}, but actions are whole numbers")
    own = chosen.astype(np.int64)
    greatest = own.view(np.uint64).argmax()  # without a sign, a negative action is huge
    if not 0 <= own[greatest] < actions:
        raise Refusal(f"the policy {name!r} returned {chosen[greatest]}, but actions must be from 0 to {actions - 1}")
    return own


def _one_each(who: str, what: str, rows: str, kinds: str, returned: Any, count: int) -> NDArray[Any]:
    try:
        values = np.asarray(returned)
    except (TypeError, ValueError, RuntimeError) as error:  # a ragged list, or a tensor that needs its gradient
        raise Refusal(f"{who} returned a {type(returned).__name__} that is no array: {error}") from error
    if values.shape != (count,) or values.dtype.kind not in kinds:
        found = "None" if returned is None else f"shape {values.shape} of {values.dtype}"
        raise Refusal(f"{who} gets a batch of {count} {rows} and must return {what} for each, but returned {found}")
    return values


def remembers(player: object) -> bool:
    """Whether a policy asks which game each row is: by a parameter `games`, or by a true attribute `remembers`."""
    if getattr(player, "remembers", False):
        return True
    asked = getattr(player, "actions", None)
    if not callable(asked):
        asked = getattr(player, "forward", player)  # a torch module's `__call__` takes any arguments
    return any(_has_parameter(code, "games") for code in (asked, player))


def _has_parameter(code: Any, name: str) -> bool:
    try:
        return name in inspect.signature(code).parameters
    except (TypeError, ValueError):  # not callable, or compiled with no signature
        return False


def refuse_memory(player: object, what: str) -> None:
    """Raise a Refusal if the policy `remembers`. `what` is the caller's name."""
    if remembers(player):
        raise Refusal(
            f"{what} clones games, so it cannot take a policy that remembers them: {name_of(player)!r} asks for `games`"
        )
