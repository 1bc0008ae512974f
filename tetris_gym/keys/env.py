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
    """Tetris as people play it: an action is a key, and pieces turn by the Super Rotation System.

    Actions:
        `Discrete(8)`, as in `Key`: none, left, right, clockwise, anticlockwise, down one row, drop and lock, hold.
        A step applies the key, and then gravity. A key that is blocked does nothing.

    Observations:
        `"flat"`: one uint8 vector. The board, row 0 on top, with 1 for a locked cell and 2 for the falling piece; then
        one-hot its column, its rotation, the piece, each of the queue and the held piece; then the counters in binary.
        `"board"`: the same as a dict of `board`, `column`, `rotation`, `piece`, `queue`, `held` (7 for none) and
        `counters`, which are in the order of `rules.counter_limits`.
        `"image"`: a small grey picture of the board and the pieces, (rows, columns, 1) uint8, with no counters.

    Rewards:
        The points that `scoring` gives for the lines that a step clears.

    Info:
        `piece`, and the `lines` and the pieces `placed` so far. Under the rules that bring them, also `queue` (next
        first), `held` (-1 for none) and `score` (the points so far).

    Endings:
        The episode terminates when a new piece overlaps the stack, when one locks above the board, or when garbage
        would push the stack out of it. It is never truncated. An action outside the space raises ValueError, and a
        step after the end raises `gymnasium.error.ResetNeeded`.

    Reset options:
        `board`, an (H, W) array of 0 and 1 that takes the place of the first garbage, and `piece`, a letter or an
        index. A full row, or a board that the piece overlaps, is a ValueError.

    Args:
        size: The width and the height, which may also be given by name.
        observation: `"flat"`, `"board"` or `"image"`.
        render_mode: None, `"ansi"`, `"rgb_array"` or `"human"`.
        rules: Any field of `Rules` or of `KeyRules`, by name. The defaults are `DEFAULT_RULES` and `KeyRules()`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, *size: int, observation: str = "flat", render_mode: str | None = None, **rules: Any) -> None:
        self.rules, self.key_rules = rules_from_arguments(size, rules)
        engine = KeyEngine(self.rules, self.key_rules)
        episode = KeyEpisodes(1, 0, 1, engine, observation)  # no time limit, and one thread
        super().__init__(episode, observation_space(engine, observation), render_mode)

    def clone_state(self) -> KeyState:
        """A snapshot that includes the timers and the generators."""
        return KeyState(self.rules, self.key_rules, self._adapter.started_episodes.states())

    def restore_state(self, state: KeyState, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """Return to a snapshot: to the same future, or with a seed to a fresh one."""
        seeds = None if seed is None else [engine_seed(seed)]
        self._episode.restore(state_bytes(state, self.rules, self.key_rules), seeds, None)
        return self._observe()

    def get_keys_to_action(self) -> dict[tuple[int, ...], int]:
        """The keyboard, for `gymnasium.utils.play`. It needs the `render` extra."""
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
