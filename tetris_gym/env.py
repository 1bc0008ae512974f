"""The Gymnasium environment `StewTetris-v0`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tetris_gym import interface, rendering
from tetris_gym.adapters.env import NativeEnv
from tetris_gym.adapters.seeds import engine_seed
from tetris_gym.engine.placements import PlacementEpisodes
from tetris_gym.features import Features
from tetris_gym.rules import Placement, Rules
from tetris_gym.simulator import Afterstates, Simulator
from tetris_gym.states import GameState


class TetrisEnv(NativeEnv[PlacementEpisodes]):
    """`StewTetris-v0`: Tetris as the research literature plays it, where an action is where the piece comes to rest.

    The player picks a rotation and a column, which together are a *placement*. The piece falls straight down and full
    rows vanish. The board that results is the placement's *afterstate*. A placement is *safe* unless the piece sticks
    out of the top. Below, A is the number of actions, F of features, H of rows and W of columns. Row 0 is the top.

    ## Actions

    `Discrete(4 * width - 6)`. The piece's distinct placements are numbered from 0, by rotation and then from the left;
    `placements()` lists them. The *mask*, `info["action_mask"]` (int8) or `action_masks()` (bool), is true for the
    safe ones. With `hold` there are twice as many: the second half swap first, and place the piece that comes out.

    ## Observations

    | `observation` | Content |
    |---|---|
    | `"features"` | (A, F) float32: the features of each action's afterstate, in the order of `feature_names` |
    | `"board"` | A dict of the (H, W) uint8 `board`, and the `piece`, an index into `"IOTSZJL"` |
    | `"afterstates"` | (A, H, W) uint8: the board that each action leads to |
    | `"image"` | (rows, columns, 1) uint8: a small grey picture of the board and the shown pieces |

    Masked actions have zeros. With a `preview`, all but the image are dicts: the array under its own name, the
    `queue`, and with `hold` the `held` piece, which here is 7 for none.

    ## Rewards

    The number of lines that the placement clears, or the points that `scoring` gives for them.

    ## Info

    `action_mask`, `piece`, `lines` (the total so far) and `illegal_action`. Under the rules that bring them, also
    `queue` (next first), `held` (-1 for none) and `score` (the points so far).

    ## Starting state

    An empty board and a random piece. `reset` takes the options `board`, an (H, W) array of 0 and 1, and `piece`, a
    letter or an index. A full row, or a piece with no safe placement, raises `ValueError`.

    ## Endings

    The episode terminates when no action is safe, or when a masked action is played, which earns 0 and sets
    `illegal_action`. It is truncated only by `gymnasium.make`'s `max_episode_steps`. An action outside the space
    raises `ValueError`, and a step after the end raises `gymnasium.error.ResetNeeded`.

    Args:
        *size: The width and the height, which may also be given by name.
        features: `"bcts"`, `"dt"`, `"dellacherie"`, `"bertsekas"`, or a list of sets, names and your own functions.
        observation: `"features"`, `"board"`, `"afterstates"` or `"image"`.
        render_mode: None, `"ansi"`, `"rgb_array"` or `"human"`.
        **rules: Any field of `Rules`, by name.

    Attributes:
        rules: The board's size and the other rules.
        feature_names: The name of each feature, in order.
        simulator: A `Simulator` with these rules and features, for planning from `clone_state()`.

    Examples:
        >>> import gymnasium as gym
        >>> env = gym.make("tetris_gym:StewTetris-v0")
        >>> observation, info = env.reset(seed=0)
        >>> observation.shape
        (34, 8)
        >>> first_safe = info["action_mask"].argmax()
        >>> observation, reward, terminated, truncated, info = env.step(first_safe)
        >>> reward, terminated
        (0.0, False)
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        *size: int,
        features: Features = "bcts",
        observation: str = "features",
        render_mode: str | None = None,
        **rules: Any,
    ) -> None:
        self.simulator = Simulator(Rules.from_arguments(size, rules), features)
        self.rules = self.simulator.rules
        self.feature_names = list(self.simulator.feature_names)
        engine = self.simulator.engine
        episode = PlacementEpisodes(1, 0, 1, engine, observation)  # no time limit, and one thread
        super().__init__(episode, interface.observation_space(engine, observation), render_mode)

    def action_masks(self) -> NDArray[np.bool_]:
        """Tell which actions are safe.

        Returns:
            (A,): true for each safe action.
        """
        return self._adapter.started_episodes.masks()[0]

    def placements(self) -> list[Placement | None]:
        """List what the actions stand for.

        Returns:
            The shape and column of each action. An action past the end of the list, or with None, is masked.
        """
        return self.clone_state().placements()

    def afterstates(self) -> Afterstates:
        """Look at what each action leads to, without playing it.

        Returns:
            The board, features and lines of each action, and the mask.
        """
        return Afterstates._make(self._adapter.started_episodes.first_afterstates())

    def clone_state(self) -> GameState:
        """Take a snapshot of the game.

        Returns:
            The position and the piece generator, for `restore_state` or a `Simulator`.
        """
        data = self._adapter.started_episodes.states()
        return tuple.__new__(GameState, (self.rules, data))  # twice as quick as GameState(...)

    def restore_state(self, state: interface.Snapshot, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot.

        Args:
            state: From `clone_state`, or one state of a `Simulator` with the same rules.
            seed: Gives fresh pieces after those that are shown. With None, the same pieces come again.

        Returns:
            The observation and the info, as from `reset`.
        """
        seeds = None if seed is None else [engine_seed(seed)]
        self._episode.restore(interface.state_bytes(state, self.simulator.engine), seeds, None)
        return self._observe()

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self._episode.reset([0], [seed], *interface.starting_position(options, self.rules))

    def _scene(self) -> rendering.Scene:
        return rendering.scene(self.clone_state())
