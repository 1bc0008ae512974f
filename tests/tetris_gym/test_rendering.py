import copy
import sys

import gymnasium as gym
import naive_tetris as naive
import numpy as np
import pytest

from tetris_gym import rendering


@pytest.mark.parametrize(("width", "height", "cell"), [(10, 10, 28), (4, 4, 28), (16, 50, 14)])
def test_a_picture_shows_the_board_the_piece_and_the_score(width, height, cell):
    board = np.zeros((height, width), np.uint8)
    blank = rendering.picture(board, 0, 0)
    board[-1, 0] = board[1, -1] = 1
    changed = (rendering.picture(board, 0, 0) != blank).any(2)
    assert np.array_equal(changed[16 + cell // 2 :: cell, 16 + cell // 2 :: cell][:height, :width], board)
    frames = [rendering.picture(board, piece, lines) for piece in range(7) for lines in (0, 7, 10**18)]
    assert len({frame.tobytes() for frame in frames}) == 21
    assert {frame.shape for frame in frames} == {blank.shape}
    assert blank.shape[0] % 2 == blank.shape[1] % 2 == 0  # video encoders insist


@pytest.mark.parametrize("height", [4, 20, 50])
def test_the_queue_the_hold_and_the_points_are_shown(height):
    board = np.zeros((height, 4), np.uint8)
    scenes = [([0] * 6, -1, 0), ([0] * 5 + [1], -1, 0), ([0] * 6, 6, 0), ([0] * 6, -1, 1200), ([0] * 6, -1, -1e300)]
    frames = [rendering.picture(board, 2, 0, *scene) for scene in scenes]
    assert len({frame.tobytes() for frame in frames}) == 5
    ((rows, columns, _),) = {frame.shape for frame in frames}
    assert rows % 2 == columns % 2 == 0


def test_the_text_names_them():
    rules = {"randomizer": "sequence", "tetrominoes": "TIOL", "preview": 2, "hold": True, "scoring": "nes"}
    env = gym.make("StewTetris-v0", width=4, render_mode="ansi", **rules)
    env.reset()
    assert env.render().startswith("piece T  next IO  hold -  lines 0  score 0\n")
    env.step(10)
    assert env.render().startswith("piece O  next LT  hold T  lines 1  score 40\n")


def test_vector_environments_render_each_game():
    options = {"board": naive.draw("###.###.#.", height=10)}
    for mode in ("ansi", "rgb_array"):
        envs, env = gym.make_vec("StewTetris-v0", 2, render_mode=mode), gym.make("StewTetris-v0", render_mode=mode)
        envs.reset(seed=0, options=options)
        env.reset(seed=1, options=options)
        assert np.array_equal(envs.render()[1], env.render())


def test_record_video(tmp_path):
    env = gym.wrappers.RecordVideo(
        gym.make("StewTetris-v0", render_mode="rgb_array"), tmp_path / "v", disable_logger=True
    )
    env.reset(seed=0)
    while not env.step(0)[2]:
        pass
    env.close()
    assert (tmp_path / "v" / "rl-video-episode-0.mp4").read_bytes()[4:8] == b"ftyp"


def test_the_window_shows_each_step(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    env = gym.make("StewTetris-v0", render_mode="human")
    env.reset(seed=0)
    env.step(0)
    state = copy.deepcopy(env).unwrapped.clone_state()
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, rendering.picture(state.board, state.piece, state.lines))
    env.close()
    assert not pygame.display.get_init()


def test_a_window_without_pygame_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[render\]"'):
        gym.make("StewTetris-v0", render_mode="human")
