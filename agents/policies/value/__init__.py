"""A policy that plays the afterstate which a small network finds least likely to lose. It needs no torch."""

import base64
import math
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.policies.base import Policy, actions_on_boards, plays_compiled
from agents.policies.linear import published
from agents.policies.value.search import ShortlistSearch
from regression.errors import Refusal
from regression.storage import converted
from tetris_gym import Rules, Simulator
from tetris_gym.engine import instruction_sets
from tetris_gym.rules import NO_CAP, whole_number
from tetris_gym.states import States, as_bytes
from tetris_gym.threads import run_on_rows

BLOCK, MAX_UNITS, MAX_HIDDEN_LAYERS = 32, 512, 5  # as in network.pxi
MAX_CANDIDATES, MAX_FORESIGHT = 64, 100
FIRST_SCALE, LATER_SCALE = 512, 1024  # what a weight of 1 is stored as, in the first layer and in the others
SHORTLIST = published("bcts")
_SLICE = 20_000  # pieces in one compiled call, so that Ctrl-C is noticed at once


def _compiled() -> Any:
    return instruction_sets.load("agents.policies.value.network")


def layer_shapes(rules: Rules, hidden: Sequence[int], scrolling: bool = False) -> list[tuple[int, int]]:
    """The (inputs, units) of each layer. Those after the first have one more row, for the biases."""
    if not isinstance(hidden, list | tuple) or not 1 <= len(hidden) <= MAX_HIDDEN_LAYERS:
        raise Refusal(f"hidden must list the units of 1 to {MAX_HIDDEN_LAYERS} layers, not {hidden!r:.60}")
    if any(whole_number("a hidden layer's size", units, BLOCK, MAX_UNITS) % BLOCK for units in hidden):
        raise Refusal(f"the size of each hidden layer must be a multiple of {BLOCK}, not {list(hidden)}")
    inputs = [_compiled().count_patterns(rules.width, rules.height, scrolling), *(units + 1 for units in hidden)]
    return list(zip(inputs, [*hidden, 1], strict=True))


def patterns(
    simulator: Simulator, states: States, scrolling: bool = False
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The network's inputs: the first layer's rows for all the boards, and where each board's begin, as in CSR."""
    return _compiled().list_patterns(simulator.engine, as_bytes(simulator.copy(states)), scrolling)


class ValuePolicy(Policy):
    """Of the best placements by BCTS, plays the one whose afterstate a small network gives the least value.

    The value is the log of the discounted probability of losing. It uses a hold, and looks one shown piece ahead.

    Args:
        layers: The network's int16 matrices, with the shapes of `layer_shapes`.
        candidates: How many of BCTS's best placements the network judges.
        rules: Those that it was trained under.
        foresight: Without a preview, close rivals are judged over all next pieces where the least value is this far
            above the empty board's. None means never.
        scrolling: Whether the network sees the rows from the lowest column up, and not from the floor.
    """

    kind = "value"
    features = SHORTLIST.features

    def __init__(
        self,
        layers: Sequence[NDArray[np.int16]],
        candidates: int,
        rules: Rules | None = None,
        foresight: float | None = None,
        scrolling: bool = False,
    ) -> None:
        self.rules = Rules() if rules is None else rules
        self.candidates = whole_number("candidates", candidates, 1, MAX_CANDIDATES)
        if foresight is not None and not (isinstance(foresight, int | float) and abs(foresight) <= MAX_FORESIGHT):
            raise Refusal(f"foresight must be None or a number from -{MAX_FORESIGHT} to {MAX_FORESIGHT}")
        self.foresight, self.scrolling = foresight, scrolling
        self.layers = [np.asarray(layer) for layer in layers]
        if any(layer.ndim != 2 or layer.dtype != np.int16 for layer in self.layers):
            raise Refusal("each layer must be a matrix of int16")
        self.hidden = [layer.shape[1] for layer in self.layers[:-1]]
        needed = layer_shapes(self.rules, self.hidden, scrolling)
        shapes = [layer.shape for layer in self.layers]
        if shapes != needed:
            raise Refusal(f"a {_size(self.rules)} board needs layers of shapes {needed}, not {shapes}")
        network, margin = _compiled().Network(self.layers, scrolling), math.inf if foresight is None else foresight
        self._search = ShortlistSearch(network, SHORTLIST.weights, self.candidates, margin)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layers, self.candidates, self.rules, self.foresight, self.scrolling)

    def __call__(self, observations: Any, masks: ArrayLike | None = None) -> Any:
        """Choose from the environment's observations.

        Args:
            observations: One `"board"` observation, or a batch of them.
            masks: Not needed: it never plays a masked action.

        Returns:
            The action, or one for each game.
        """
        return actions_on_boards(self, observations)

    def values(self, simulator: Simulator, states: States) -> NDArray[np.float32]:
        """Judge each board as it stands, whatever its piece.

        Args:
            simulator: From this policy's `simulator` method.
            states: N games.

        Returns:
            (N,) values.
        """
        values = np.empty(len(states), np.float32)
        self._run(self._search.evaluate, simulator, _SLICE, (as_bytes(simulator.copy(states)), values))
        return values

    def choose(self, simulator: Simulator, states: States) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Choose a placement in each game, and give its value.

        Args:
            simulator: From this policy's `simulator` method.
            states: N games.

        Returns:
            (N,) actions, and the values of their afterstates; -1 and 0 where none is safe.
        """
        states = simulator.copy(states)
        actions, values = np.empty(len(states), np.int64), np.empty(len(states), np.float32)
        self._run(self._search.choose, simulator, _SLICE // 10, (as_bytes(states), actions, values))
        return actions, values

    def actions(self, simulator: Simulator, states: States) -> NDArray[np.int64]:
        return self.choose(simulator, states)[0]

    def play(self, simulator: Simulator, states: States, max_pieces: int) -> tuple[States, NDArray[np.int64]]:
        if not plays_compiled(self):
            return super().play(simulator, states, max_pieces)
        states = simulator.copy(states)
        left = whole_number("max_pieces", max_pieces, 0, NO_CAP)
        placed = np.zeros(len(states), np.int64)
        most = _SLICE // (4 * self.candidates) if simulator.rules.preview else _SLICE
        while left and not states["lost"].all():
            pieces = min(left, most)
            games_in_a_slice = math.ceil(most / (10 * pieces))
            self._run(self._search.play, simulator, games_in_a_slice, (as_bytes(states), placed), pieces)
            left -= pieces
        simulator.count_calls(int(placed.sum()))
        return states, placed

    def simulator(self, rules: Rules, jobs: int | None = None) -> Simulator:
        self._check(rules)
        return super().simulator(rules, jobs)

    def to_json(self) -> dict[str, Any]:
        weights = np.concatenate(self.layers, axis=None).astype("<i2")
        planes = weights.view(np.uint8).reshape(-1, 2).T  # the high bytes, kept together, pack far better
        packed = base64.b64encode(zlib.compress(planes.tobytes())).decode()
        fields = {"candidates": self.candidates, "hidden": self.hidden, "weights": packed}
        if self.foresight is not None:
            fields["foresight"] = self.foresight
        if self.scrolling:
            fields["scrolling"] = True
        return fields

    @classmethod
    def from_json(cls, stored: dict[str, Any], rules: Rules) -> Self:
        scrolling = converted(stored.get("scrolling", False), bool)
        shapes = layer_shapes(rules, stored["hidden"], scrolling)
        ends = np.cumsum([inputs * units for inputs, units in shapes])
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(base64.b64decode(stored["weights"], validate=True), 2 * ends[-1] + 1)
        except (zlib.error, ValueError) as error:
            raise Refusal(f"its weights cannot be unpacked ({error})") from error
        if len(data) != 2 * ends[-1] or not stream.eof:
            raise Refusal(
                f"its weights are cut short, or are not those of hidden layers {stored['hidden']} for a"
                f" {_size(rules)} board"
            )
        weights = np.frombuffer(data, np.uint8).reshape(2, -1).T.copy().view("<i2").ravel()
        layers = [part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True)]
        return cls(layers, stored["candidates"], rules, stored.get("foresight"), scrolling)

    def _check(self, rules: Rules) -> None:
        if _size(rules) != _size(self.rules):
            raise Refusal(
                f"the value network was trained on a {_size(self.rules)} board and cannot play on {_size(rules)}:"
                f" train one with `stew-tetris train value --width {rules.width} --height {rules.height}`"
            )
        if unseen := "".join(sorted(set(rules.tetrominoes) - set(self.rules.tetrominoes))):
            raise Refusal(f"the value network was trained without the tetrominoes {unseen}, and cannot play them")

    def _run(
        self, loop: Callable[..., None], simulator: Simulator, size: int, arrays: tuple[NDArray[Any], ...], *shared: int
    ) -> None:
        self._check(simulator.rules)
        if simulator.features != self.features:
            raise Refusal("the value policy needs a simulator with the bcts features: use `policy.simulator`")
        run_on_rows(partial(loop, simulator.engine), arrays, shared, size, simulator.jobs)


def _size(rules: Rules) -> str:
    return f"{rules.width}x{rules.height}"
