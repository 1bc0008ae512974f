"""The Gymnasium environment `StewTetrisKeys-v0`."""

from typing import Any

from tetris_gym import interface, rendering
from tetris_gym.adapters.env import NativeEnv
from tetris_gym.adapters.seeds import engine_seed
from tetris_gym.keys.episodes import KeyEpisodes
from tetris_gym.keys.game import KeyEngine
from tetris_gym.keys.rules import Key, rules_from_arguments
from tetris_gym.keys.spaces import observation_space
from tetris_gym.keys.states import KeyState, state_bytes


class KeysEnv(NativeEnv[KeyEpisodes]):
    """`StewTetrisKeys-v0`: Tetris as people play it, where an action is a key.

    Pieces fall, turn by the Super Rotation System, and *lock* into the board once they have come to rest. By default
    the board is 10x20, with a bag, a preview of 5, a hold and guideline scoring. Row 0 is the top.

    ## Actions

    `Discrete(8)`, as in `Key`: none, left, right, clockwise, anticlockwise, down one row, drop and lock, hold. A step
    applies the key, then gravity, then garbage. A key that is blocked does nothing, so there is no mask.

    ## Observations

    - `"flat"`: one uint8 vector. First the board, with 1 for a locked cell and 2 for the falling piece. Then one-hot:
      the piece's leftmost column, its rotation, the piece, each of the queue, and the held piece. Then each counter in
      binary, lowest digit first, with as many digits as the rules need.
    - `"board"`: the same as a dict of `board`, `column`, `rotation`, `piece`, `queue`, `held` (7 for none) and
      `counters`.
    - `"image"`: a small grey picture of the board and the pieces, (rows, columns, 1) uint8, with no counters.

    | Counter | Counts |
    |---|---|
    | `rows_below` | the rows between the floor and the piece's lowest cell |
    | `hold_used` | 1 if this piece came from the hold |
    | `fall_timer` | the steps since gravity last acted, or without gravity since the piece started |
    | `lock_timer` | the steps of the lock delay that have run |
    | `restarts` | how often a move has restarted the lock delay, at most 15 |
    | `fewest_rows_below` | the lowest that the piece has been |
    | `garbage_timer` | the steps since garbage last rose |

    ## Rewards

    The points that `scoring` gives for the lines that a step clears.

    ## Info

    `piece`, an index into `"IOTSZJL"`, and the `lines` and the pieces `placed` so far. Under the rules that bring
    them, also `queue` (next first), `held` (-1 for none) and `score` (the points so far).

    ## Starting state

    A board that is empty apart from `garbage`, and a random piece in its top row. `reset` takes the options `board`,
    an (H, W) array of 0 and 1 that takes the place of that garbage, and `piece`, a letter or an index. A full row, or
    a board that the piece overlaps, raises `ValueError`.

    ## Endings

    The episode terminates when a new piece overlaps the stack, when one locks above the board, or when garbage would
    push the stack out of it. It is truncated only by `gymnasium.make`'s `max_episode_steps`. An action outside the
    space raises `ValueError`, and a step after the end raises `gymnasium.error.ResetNeeded`.

    Args:
        *size: The width and the height, which may also be given by name.
        observation: `"flat"`, `"board"` or `"image"`.
        render_mode: None, `"ansi"`, `"rgb_array"` or `"human"`.
        **rules: Any field of `Rules` or of `KeyRules`, by name. The defaults are `DEFAULT_RULES` and `KeyRules()`.

    Attributes:
        rules: The board's size, and the other rules that both games have.
        key_rules: Gravity, the lock delay and garbage.

    Examples:
        >>> import gymnasium as gym
        >>> from tetris_gym.keys import Key
        >>> env = gym.make("StewTetrisKeys-v0")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(Key.DROP)
        >>> observation.shape, info["placed"]
        ((283,), 1)
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, *size: int, observation: str = "flat", render_mode: str | None = None, **rules: Any) -> None:
        self.rules, self.key_rules = rules_from_arguments(size, rules)
        engine = KeyEngine(self.rules, self.key_rules)
        episode = KeyEpisodes(1, 0, 1, engine, observation)  # no time limit, and one thread
        super().__init__(episode, observation_space(engine, observation), render_mode)

    def clone_state(self) -> KeyState:
        """Take a snapshot of the game.

        Returns:
            The position, the timers and the generators, for `restore_state`.
        """
        return KeyState(self.rules, self.key_rules, self._adapter.started_episodes.states())

    def restore_state(self, state: KeyState, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot.

        Args:
            state: From `clone_state`, under the same rules.
            seed: Gives fresh garbage, and fresh pieces after those that are shown. With None, the same come again.

        Returns:
            The observation and the info, as from `reset`.
        """
        seeds = None if seed is None else [engine_seed(seed)]
        self._episode.restore(state_bytes(state, self.rules, self.key_rules), seeds, None)
        return self._observe()

    def get_keys_to_action(self) -> dict[tuple[int, ...], int]:
        """Describe the keyboard to `gymnasium.utils.play`. It needs the `render` extra.

        Returns:
            The action for each of pygame's key codes.
        """
        pygame = rendering.import_pygame()
        keyboard = {
            pygame.K_LEFT: Key.LEFT,
            pygame.K_RIGHT: Key.RIGHT,
            pygame.K_UP: Key.CLOCKWISE,
            pygame.K_x: Key.CLOCKWISE,
            pygame.K_z: Key.ANTICLOCKWISE,
            pygame.K_DOWN: Key.DOWN,
            pygame.K_SPACE: Key.DROP,
            pygame.K_c: Key.HOLD,
        }
        return {(code,): key.value for code, key in keyboard.items()}

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self._episode.reset([0], [seed], *interface.starting_position(options, self.rules))

    def _scene(self) -> rendering.Scene:
        return self.clone_state().scene()
