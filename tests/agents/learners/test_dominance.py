from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from agents import load_policy
from agents.learners.m_learning import dominance
from agents.learners.m_learning.directions import told_directions
from tetris_gym import Simulator
from tetris_gym.features import feature_names


def known_directions(names):
    return told_directions("known", names, names)


def naive_undominated(rows, mask, kind, order):
    def dominates(a, b):
        a, b = [a[column] for column in order], [b[column] for column in order]
        if kind == "cumulative":
            a, b = list(accumulate(a)), list(accumulate(b))
        return kind != "none" and a != b and all(x >= y for x, y in zip(a, b, strict=True))

    rivals = [row for row, safe in zip(rows, mask, strict=True) if safe]
    return [safe and not any(dominates(rival, row) for rival in rivals) for row, safe in zip(rows, mask, strict=True)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data(), st.integers(1, 8), st.integers(1, 5), st.sampled_from(["none", "simple", "cumulative"]))
def test_filters_follow_their_definitions(data, actions, features, kind):
    values = data.draw(arrays(np.int64, (2, actions, features), elements=st.integers(-3, 3), fill=st.nothing())) / 2
    mask = data.draw(arrays(bool, (2, actions), fill=st.nothing()))
    order = np.array(data.draw(st.permutations(range(features))))
    expected = [naive_undominated(v, m, kind, order) for v, m in zip(values.tolist(), mask.tolist(), strict=True)]
    assert dominance.undominated(values, mask, kind, order).tolist() == expected
    assert dominance.undominated(values[0], mask[0], kind, order).tolist() == expected[0]


def test_filters_never_remove_the_best_placement_of_a_policy_with_their_directions_and_order():
    simulator, bcts = Simulator(), load_policy("bcts")
    states, _ = simulator.play(simulator.new_games(200, 0), bcts.weights, 30)
    after = simulator.afterstates(states[~states["lost"]])
    directed, order = after.features * known_directions(bcts.features), dominance.importance(bcts.features)
    simple, cumulative = (dominance.undominated(directed, after.mask, kind, order) for kind in ("simple", "cumulative"))
    assert cumulative[np.arange(len(directed)), bcts(after.features, after.mask)].all()
    assert (cumulative <= simple).all()
    assert cumulative.sum() < simple.sum() < after.mask.sum() / 3


def test_table_1_is_the_signs_and_ranks_of_the_published_weights():
    bcts = load_policy("bcts")
    shuffle = np.random.default_rng(0).permutation(8)
    names, weights = [bcts.features[column] for column in shuffle], bcts.weights[shuffle]
    assert known_directions(names).tolist() == np.sign(weights).tolist()
    assert dominance.importance(names).tolist() == np.argsort(-abs(weights)).tolist()


@pytest.mark.parametrize(
    ("features", "ranked", "signs"),
    [
        ("pattern_diversity,hole_depth,well_runs", "well_runs,hole_depth,pattern_diversity", [1, -1, -1]),
        ("max_height,height_0,holes", "holes,max_height,height_0", [-1, -1, -1]),
    ],
)
def test_features_outside_table_1(features, ranked, signs):
    names = feature_names(features, 10)
    assert [names[column] for column in dominance.importance(names)] == ranked.split(",")
    assert known_directions(names).tolist() == signs
