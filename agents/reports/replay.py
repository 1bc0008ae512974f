"""A policy's game as a series of scenes, shown in the terminal or saved as a clip."""

import io
import os
import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agents.policies.base import Policy
from agents.policies.function import PolicyFunction, as_policy
from agents.scoring.referee import Referee
from regression.errors import Refusal
from regression.storage import write_atomic
from tetris_gym import PIECES, Rules, Simulator, rendering
from tetris_gym.features import Features
from tetris_gym.rules import NO_CAP, whole_number
from tetris_gym.states import GameState

CLIP_PIECES = 100
MAX_CLIP_PIECES = 500  # Pillow holds every frame of a GIF in memory


class Scene(NamedTuple):
    view: rendering.Scene  # its board is coloured, as `rendering` describes
    lost: bool

    @property
    def lines(self) -> int:
        return self.view.lines


def watch(
    policy: Policy | PolicyFunction,
    gif: str | os.PathLike[str] | None = None,
    *,
    fps: float = 5.0,
    seed: int = 0,
    max_pieces: int | None = None,
    rules: Rules | None = None,
    features: Features = "bcts",
    observation: str = "features",
) -> Scene:
    """Show a policy's game in the terminal, or save a clip of it.

    Args:
        policy: A `Policy`, or any function that `evaluate` takes.
        gif: Save a clip here instead of showing the game.
        fps: Frames a second.
        seed: Picks the game: the first that `evaluate` plays with this seed.
        max_pieces: Stop after this many pieces. A clip has 100 by default, and at most 500.
        rules: The game's rules; by default the policy's own.
        features: The features that a function is given, as for `evaluate`.
        observation: What a function is given, as for `evaluate`.

    Returns:
        The last scene, with the `lines` cleared and whether the game was `lost`.

    Examples:
        >>> import tempfile
        >>> from agents import load_policy
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     watch(load_policy("bcts"), gif=f"{folder}/game.gif", max_pieces=10).lost
        False
    """
    if not fps >= 0.1:
        raise Refusal(f"fps must be at least 0.1, not {fps}")
    if max_pieces is not None:
        whole_number("max_pieces", max_pieces, 1, MAX_CLIP_PIECES if gif else NO_CAP)
    if gif and Path(gif).suffix.lower() != ".gif":
        raise Refusal(f"the clip's name must end in .gif, not {gif}")
    player = as_policy(policy, rules, features, observation)
    game = scenes(player, rules or player.rules, seed, max_pieces or (CLIP_PIECES if gif else None))
    return save_clip(game, gif, fps) if gif else show(game, fps)


def scenes(policy: Policy, rules: Rules, seed: int, max_pieces: int | None) -> Iterator[Scene]:
    """The first scoring game of this seed: a scene for each placement, and one more when it clears rows."""
    referee, landings = Referee(policy, rules, 1), Simulator(rules, ["landing_height"])
    game = referee.deal(1, seed)
    colours = np.zeros((4 + rules.height, rules.width), np.uint8)  # with room for a piece that sticks out

    def view() -> rendering.Scene:
        return rendering.scene(GameState(rules, game.states.tobytes()))._replace(board=colours[4:].copy())

    yield Scene(before := view(), False)
    for _ in count() if max_pieces is None else range(max_pieces):
        in_hand = landings.pieces_in_hand(game.states)[0]
        middles = landings.afterstates(game.states, boards=False).features[0, :, 0]
        (action,) = referee.move(game, np.arange(1))
        if not game.masked[0]:
            hand, placement = divmod(action, rules.most_placements)
            shape, column = rules.placements(in_hand[hand])[placement]
            top = len(colours) - int(middles[action] + (len(shape) + 1) / 2)
            colours[top : top + len(shape), column : column + shape.shape[1]] += shape * np.uint8(2 + in_hand[hand])
        if cleared := view().lines - before.lines:
            yield Scene(view()._replace(lines=before.lines, score=before.score), False)
            colours = np.pad(colours[~colours.all(1)], ((cleared, 0), (0, 0)))
        before, lost = view(), bool(game.states["lost"][0])
        yield Scene(before, lost)
        if lost:
            return


def show(game: Iterable[Scene], fps: float) -> Scene:
    """Play the scenes in the terminal, or print them as plain text into a pipe. Returns the last."""
    from rich.live import Live
    from rich.text import Text

    cells = [(" .", "bright_black"), ("██", ""), *(("██", colour) for colour in rendering.PIECE_COLOURS)]
    with Live(auto_refresh=False) as live:
        for scene in game:
            plain, board = rendering.text(*scene.view), scene.view.board
            if live.console.is_terminal:
                head = Text(plain.partition("\n")[0])
                for letter, colour in zip(PIECES, rendering.PIECE_COLOURS, strict=True):
                    head.highlight_words([letter], colour)
                rows = (Text.assemble("│", *(cells[cell] for cell in row), "│") for row in board)
                live.update(Text("\n").join([head, *rows, Text(f"└{'──' * board.shape[1]}┘")]), refresh=True)
            else:
                print(plain, flush=True)
            time.sleep(1 / fps)
    return scene


def save_clip(game: Iterable[Scene], path: str | os.PathLike[str], fps: float) -> Scene:
    """Save the scenes as a looping GIF. Returns the last."""
    from PIL import Image

    played = list(game)
    # One palette, from a picture with every colour in it, so that a frame stores only the cells that change.
    sample = np.resize(np.arange(2, 9, dtype=np.uint8), played[0].view.board.shape)
    sample[0] = 0
    palette = Image.fromarray(rendering.picture(sample, 0, 1_234_567_890)).quantize(128, Image.Quantize.MAXCOVERAGE)
    frames = (
        Image.fromarray(rendering.picture(*scene.view)).quantize(palette=palette, dither=Image.Dither.NONE)
        for scene in played
    )
    clip = io.BytesIO()
    next(frames).save(clip, "GIF", save_all=True, append_images=frames, duration=max(1000 / fps, 20), loop=0)
    write_atomic(path, clip.getvalue())
    return played[-1]
