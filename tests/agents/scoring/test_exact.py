import functools

import naive_tetris
import numpy as np
import pytest
from commands import error, output, summary

from agents import Policy, evaluate, load_policy, solve
from tetris_gym import PIECES, Rules

SMALLEST = Rules(4, 4)


# From another program's value iteration, to ± 0.003. Thiery and Scherrer (2009) publish 13.7 for 5x5.
@pytest.mark.parametrize(
    ("width", "height", "overflow", "lines", "boards"),
    [
        (4, 4, "before_clear", 7.067, 2_582),
        (4, 5, "before_clear", 12.506, 37_427),
        (5, 5, "before_clear", 13.702, 6_437_226),
        (4, 4, "after_clear", 9.788, 5_588),
        (4, 5, "after_clear", 16.829, 72_507),
    ],
)
def test_the_optima(capsys, width, height, overflow, lines, boards):
    result = summary(capsys, "solve", "--width", width, "--height", height, "--overflow", overflow)
    assert (result["mean_lines"], result["boards"]) == (pytest.approx(lines, abs=0.003), boards)


@pytest.mark.parametrize("overflow", ["before_clear", "after_clear"])
def test_a_policys_mean_solves_the_linear_equations_of_the_naive_game(overflow):
    rules = Rules(4, 4, overflow=overflow)

    @functools.cache
    def last_safe(board, piece):
        drops = (naive_tetris.drop(board, shape.tolist(), x, overflow) for shape, x in rules.placements(piece)[::-1])
        return next(filter(None, drops), None)

    boards, moves = [((0,) * 4,) * 4], []
    for source, board in enumerate(boards):
        for after in filter(None, (last_safe(board, piece) for piece in PIECES)):
            if (cells := tuple(map(tuple, after.board))) not in boards:
                boards.append(cells)
            moves.append((source, boards.index(cells), after.lines))
    chances, lines = np.zeros((len(boards),) * 2), np.zeros(len(boards))
    for source, target, cleared in moves:
        chances[source, target] += 1 / 7
        lines[source] += cleared / 7

    exact = solve(lambda observations, masks: masks.shape[1] - 1 - masks[:, ::-1].argmax(1), rules=rules)
    assert exact.boards == len(boards)
    assert exact.mean_lines == pytest.approx(np.linalg.solve(np.eye(len(boards)) - chances, lines)[0], abs=1e-6)


@pytest.mark.parametrize("rules", [Rules(4, 5), Rules(5, 4, overflow="after_clear")])
@pytest.mark.parametrize("name", ["optimal", "bcts"])
def test_whole_games_agree_with_the_exact_mean(name, rules):
    exact, played = solve(load_policy(name), rules=rules), evaluate(load_policy(name), 10_000, rules=rules)
    assert abs(played.mean_lines - exact.mean_lines) < 3 * played.std_error
    optimum = solve(rules=rules).mean_lines
    assert exact.mean_lines == pytest.approx(optimum, abs=1e-5) if name == "optimal" else exact.mean_lines < optimum


def test_a_masked_action_ends_the_game():
    careless = lambda observations, masks: np.full(len(masks), 5)  # noqa: E731
    played = evaluate(careless, 10_000, rules=SMALLEST)
    assert abs(played.mean_lines - solve(careless, rules=SMALLEST).mean_lines) <= 3 * played.std_error


@pytest.mark.parametrize("field", ["generator", "lines"])
def test_a_policy_that_looks_beyond_the_position_is_refused(field):
    class Moody(Policy):
        rules, features = SMALLEST, ("holes",)

        def actions(self, simulator, states):
            return (states[field] % 3).astype(int)

    with pytest.raises(ValueError, match="two actions for one position"):
        solve(Moody())


def test_the_optimal_policy_can_be_watched(capsys):
    assert "Game over" in output(capsys, "watch", "optimal", "--width", 4, "--height", 4, "--fps", 1000)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (["solve"], "at most 25 cells"),
        (["solve", "--width", 4, "--height", 7], "at most 25 cells"),
        (["solve", "--width", 4, "--height", 4, "--randomizer", "bag"], "uniform pieces"),
        (["solve", "value", "--width", 4, "--height", 4], "10x10"),
        (["evaluate", "optimal"], "at most 25 cells"),
    ],
)
def test_what_cannot_be_solved_is_refused(capsys, tokens, cause):
    assert cause in error(capsys, *tokens)
