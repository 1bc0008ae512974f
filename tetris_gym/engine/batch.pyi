from typing import Any, TypeAlias

from numpy.typing import NDArray

from tetris_gym.engine.game import Engine

_Array: TypeAlias = NDArray[Any]

def begin(engine: Engine, states: _Array, pieces: _Array, clear: bool) -> None: ...
def list_hands(engine: Engine, states: _Array, pieces: _Array) -> None: ...
def unpack(engine: Engine, states: _Array, boards: _Array) -> None: ...
def afterstates(
    engine: Engine, states: _Array, pieces: _Array, boards: _Array, features: _Array, lines: _Array, mask: _Array
) -> None: ...
def shortlist(
    engine: Engine,
    states: _Array,
    pieces: _Array,
    actions: _Array,
    rows: _Array,
    features: _Array,
    lines: _Array,
    weights: _Array,
    look_ahead: bool,
) -> int: ...
def order(
    engine: Engine, states: _Array, pieces: _Array, actions: _Array, weights: _Array, look_ahead: bool
) -> int: ...
def step(engine: Engine, states: _Array, actions: _Array, lines: _Array) -> int: ...
def play(engine: Engine, states: _Array, weights: _Array, placed: _Array, pieces: int, look_ahead: bool) -> int: ...
def rollouts(
    engine: Engine,
    states: _Array,
    candidates: _Array,
    generators: _Array,
    returns: _Array,
    placed: _Array,
    ends: _Array,
    features: _Array,
    weights: _Array,
    length: int,
    discount: float,
    look_ahead: bool,
) -> int: ...
def check(engine: Engine, states: _Array) -> None: ...
def deal_again(engine: Engine, states: _Array) -> None: ...
