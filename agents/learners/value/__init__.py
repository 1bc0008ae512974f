"""Fitted value iteration on afterstates: a network learns how likely each board is to lose the game.

Losses are so rare under a good policy that its own games teach little, and the probability of one spans many orders
of magnitude. So the network learns the log of that probability, in games whose pieces are dealt against the player.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from agents.learner import Learner, Run
from agents.policies.value import (
    BLOCK,
    MAX_CANDIDATES,
    MAX_FORESIGHT,
    MAX_UNITS,
    SHORTLIST,
    ValuePolicy,
    layer_shapes,
    patterns,
)
from agents.settings import Share, Within, check_settings
from regression.errors import Refusal
from regression.terminal import require
from tetris_gym import PIECES, Rules, Simulator
from tetris_gym.states import States

SWEEPS = 50  # in an iteration
SPELL = 25  # sweeps for which a game favours the same pieces. An iteration has a whole number of them
WARM_UP_SWEEPS = 20
MAX_BOARDS = 16_384
_MIRRORED = str.maketrans("SZJL", "ZSLJ")


@dataclass(frozen=True, kw_only=True)
class ValueIteration(Learner):
    """Fitted value iteration: a small network learns each afterstate's risk of losing.

    Attributes:
        iterations: Rounds of 50 sweeps. A sweep backs up the value of each board, fits, and plays one piece on each.
        boards: Games that are played side by side.
        units: The size of the network's first layer, a multiple of 32.
        candidates: How many of the best placements by BCTS the network chooses among.
        discount: What a loss counts for if it comes one piece later.
        learning_rate: Adam's highest rate. It falls to 0 at the last iteration.
        exploration: The share of moves that play a random candidate.
        hostility: How far the most hostile game favours dangerous pieces: 0 not at all, 1 in proportion to the risk.
        bias: How far games favour random pieces for a spell, which shows the network boards that it would overlook.
        caution: How much worse it is to underrate a risk than to overrate it; 0 is squared error.
        foresight: In play, look a piece deeper where the risk is this much above the empty board's, in logs.
        afresh: The share of the games that begin again on an empty board when lost, and not on another game's.
        scrolling: The network sees rows from the lowest column, not from the floor: for games where dead rows pile up.

    Examples:
        >>> from agents import train
        >>> learner = ValueIteration(iterations=1, boards=16, units=32)
        >>> train(learner, rules=Rules(width=6, height=6), games=5, jobs=1).lines.shape
        (1, 5)
    """

    iterations: int = 100
    boards: Annotated[int, Within(16, MAX_BOARDS)] = 1024
    units: Annotated[int, Within(BLOCK, MAX_UNITS)] = 128
    candidates: Annotated[int, Within(1, MAX_CANDIDATES)] = 6
    discount: Annotated[float, Within(0.5, 0.9999)] = 0.98
    learning_rate: Annotated[float, Within(1e-6, 0.1)] = 0.003
    exploration: Share = 0.1
    hostility: Annotated[float, Within(0, 2)] = 1.0
    bias: Annotated[float, Within(0, 10)] = 0.0
    caution: Annotated[float, Within(0, 3)] = 0.0
    foresight: Annotated[float, Within(-MAX_FORESIGHT, MAX_FORESIGHT)] | None = None
    afresh: Share = 0.0
    scrolling: bool = False

    name = "value"
    revision = 1
    scoring_games = 20
    long_game_pieces = 50_000  # its games are far longer than BCTS's, and slower

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self)
        if self.units % BLOCK:
            raise Refusal(f"units must be a multiple of {BLOCK}, not {self.units}")

    @property
    def hidden(self) -> list[int]:
        """The sizes of the network's hidden layers."""
        return [self.units, 32, 32]

    @property
    def told(self) -> str:
        return "BCTS to shortlist placements; board patterns; mirror symmetry"

    def check(self, rules: Rules) -> None:
        require("torch", "value")

    def checkpoints(self) -> list[int]:
        """Few, since a good policy's games are long."""
        return sorted({math.ceil(self.iterations / share) for share in (20, 10, 4, 2, 1)})

    def learn(self, run: Run) -> Iterator[tuple[ValuePolicy, int]]:
        self.check(run.rules)
        from agents.learners.torch_threads import one_thread
        from agents.learners.value.network import ValueNetwork, without_denormals

        # It learns the game of one known piece, which it deals itself. A preview and a hold come into play later.
        pieces = np.flatnonzero([letter in run.rules.tetrominoes for letter in PIECES])
        plain = Rules(run.rules.width, run.rules.height, overflow=run.rules.overflow)
        simulator = Simulator(plain, SHORTLIST.features, run.jobs)
        is_symmetric = set(run.rules.tetrominoes) == set(run.rules.tetrominoes.translate(_MIRRORED))
        network = ValueNetwork(layer_shapes(plain, self.hidden, self.scrolling), run.rng("network"), self.caution)
        games, done = simulator.new_games(self.boards, run.rng("games")), 0
        if run.resumed is not None:
            network.restore(run.resumed)
            games, (done, simulator.calls) = run.resumed["games"], run.resumed["counts"].tolist()
        run.snapshot = lambda: {**network.snapshot(), "games": games, "counts": np.array([done, simulator.calls])}

        policy = ValuePolicy(network.rounded(), self.candidates, plain, None, self.scrolling)
        while done < self.iterations:
            rng = run.rng("iteration", done)
            with one_thread(), without_denormals():
                for sweep in range(done * SWEEPS, (done + 1) * SWEEPS):
                    if sweep % SPELL == 0:
                        favour = self._favour(run.rng("spell", sweep))[:, pieces]
                    actions, values = _look_ahead(policy, simulator, games, pieces)
                    # v(s) = log(discount × the mean over pieces of exp(v of the best afterstate))
                    targets = np.log(self.discount * np.exp(values).mean(1))
                    for boards in _both_ways(games, plain.width) if is_symmetric else [games]:
                        run.log(
                            loss=network.fit(*patterns(simulator, boards, self.scrolling), targets, self._rate(sweep))
                        )
                    games = self._play_on(simulator, games, pieces, actions, values, favour, rng)
                    policy = ValuePolicy(network.rounded(), self.candidates, plain, None, self.scrolling)
            done += 1
            yield (
                ValuePolicy(policy.layers, self.candidates, run.rules, self.foresight, self.scrolling),
                simulator.calls,
            )

    def _rate(self, sweep: int) -> float:
        left = 1 - sweep / (self.iterations * SWEEPS)
        return self.learning_rate * min((sweep + 1) / WARM_UP_SWEEPS, 1, left / 0.8)

    def _favour(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """What each game adds to the log odds of each piece: normal, with a deviation between 0 and `bias`."""
        return rng.normal(size=(self.boards, 7)) * rng.uniform(0, self.bias, (self.boards, 1))

    def _play_on(
        self,
        simulator: Simulator,
        games: States,
        pieces: NDArray,
        actions: NDArray,
        values: NDArray,
        favour: NDArray,
        rng: np.random.Generator,
    ) -> States:
        """Deal and place one piece in each game. The first game deals fairly, and each next one is more hostile.

        Pieces dealt in proportion to their risk give the boards that lead up to a loss, where errors cost most.
        """
        count = len(games)
        games = games.copy()
        tilt = np.linspace(0, self.hostility, count)[:, None]
        dealt = (tilt * values + favour + rng.gumbel(size=values.shape)).argmax(1)
        games["piece"], moves = pieces[dealt], actions[np.arange(count), dealt]

        curious = np.flatnonzero(rng.random(count) < self.exploration)
        size = min(self.candidates, simulator.rules.actions)
        options = simulator.shortlist(games[curious], SHORTLIST.weights, size).actions
        moves[curious] = options[np.arange(len(curious)), rng.integers(np.maximum((options >= 0).sum(1), 1))]

        safe = moves >= 0
        games[safe] = simulator.step(games[safe], moves[safe])[0]
        games["lost"] = False  # by the piece that the simulator dealt, which the next sweep replaces
        # A lost game takes over a typical board from a fairer game, unless that is lost too, or it starts afresh.
        lost = np.flatnonzero(~safe)
        donors = rng.integers(count // 4, size=len(lost))
        takes_over = safe[donors] & (lost >= self.afresh * count)
        games[lost] = np.where(takes_over, games[donors], simulator.new_games(len(lost), rng))
        return games


def _look_ahead(policy: ValuePolicy, simulator: Simulator, games: States, pieces: NDArray) -> tuple[NDArray, NDArray]:
    """For each board and each of the pieces, the best action and its afterstate's value: log 1 if it loses."""
    dealt = np.repeat(games, len(pieces))
    dealt["piece"] = np.tile(pieces, len(games))
    actions, values = policy.choose(simulator, dealt)
    simulator.count_calls(len(dealt))
    return actions.reshape(len(games), -1), np.minimum(values, 0).reshape(len(games), -1)


def _both_ways(games: States, width: int) -> Iterator[States]:
    """Two batches that hold each board and its mirror image, which has the same value."""
    mirrored = games.copy()
    mirrored["rows"] = sum((games["rows"] >> column & 1) << (width - 1 - column) for column in range(width))
    odd = np.arange(len(games)) % 2 == 1
    yield np.where(odd, games, mirrored)
    yield np.where(odd, mirrored, games)
