"""What `fit` and `choice` make of a table's rows and columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from regression.solvers import quadratic
from regression.tables import fit as table_fit
from regression.tables.observations import load_observations

CASES = Path(__file__).parents[2] / "fixtures/cases"
TRIPS = ("--set", "trip", "--chosen", "took", "--predictors", "cost", "time")
SEEDS = st.integers(0, 2**32 - 1)


def examples(count):
    return settings(max_examples=count, suppress_health_check=[HealthCheck.function_scoped_fixture])


def figures(result):
    errors = [value for score in result["cv_errors"].values() for value in score.values()]
    return [result["alpha"] or 0, *result["coefficients"].values(), *errors]


def flats(seed, rows=16):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"size": rng.normal(60, 20, rows).round(1), "rooms": rng.integers(1, 4, rows)})
    frame["kind"] = rng.permutation(np.resize(["old", "new", "listed"], rows))
    frame["rent"] = (10 * frame["size"] + rng.normal(0, 80, rows)).round(-1)
    frame.loc[3, "size"], frame.loc[5, "kind"] = np.nan, None
    return frame


def test_alternatives_that_were_not_on_offer_are_left_out(command):
    blanks, options = CASES / "unavailable/blanks.csv", (*TRIPS, "mode", "--json")
    message = command("choice", blanks, *options, status=1)
    assert "column 'cost' has no value" in message and "--available" in message
    found = command("choice", blanks, *options, "--available", "avail")
    assert found["coefficients"]["mode=car"] == pytest.approx(0.657, abs=1e-3) and found["unavailable_rows"] == 26
    clean = command("choice", CASES / "unavailable/rows_removed.csv", *options)
    assert figures(found) == pytest.approx(figures(clean))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("avail", 0, "chosen alternative"),
        ("avail", 2, "neither 0 nor 1"),
        ("avail", None, "needs 0 or 1"),
        ("cost", None, "no value"),
    ],
)
def test_availability_must_agree_with_the_row(command, column, value, message):
    frame = pd.read_csv(CASES / "unavailable/blanks.csv")
    frame.loc[1, column] = value
    frame.to_csv("t.csv", index=False)
    found = command("choice", "t.csv", *TRIPS, "--available", "avail", status=1)
    assert f"row 3, column {column!r}" in found and message in found


def test_a_column_that_is_constant_within_sets_has_no_weight(command):
    table, options = CASES / "set-constant-stew/t.csv", ("--penalty", "stew", "--no-compare", "--json")
    found, without = command("choice", table, *TRIPS, "income", *options), command("choice", table, *TRIPS, *options)
    assert found["coefficients"] == pytest.approx(without["coefficients"] | {"income": 0})
    assert len(found["notes"]) == 1 and "'income'" in found["notes"][0] and "constant within" in found["notes"][0]


def test_a_learned_direction_agrees_with_the_fit_or_gets_a_note(command):
    options = ("--set", "set", "--chosen", "took", "--predictors", "quality", "price", "--nonnegative", "--no-compare")
    found = command("choice", CASES / "learned-direction/t.csv", *options, "--json")
    assert found["coefficients"]["price"] == pytest.approx(-0.971, abs=1e-3) and not found["notes"]
    out = command("choice", CASES / "learned-direction/t.csv", *options, "--directions", "correlation")
    assert "contradicts the unpenalized fit for 'price'" in out


def test_groups_stay_together(command):
    frame = pd.read_csv(CASES / "repeated-rows/t.csv")
    assert "add a column" in command("fit", CASES / "repeated-rows/t.csv", "--target", "y", "--no-compare")
    frame["who"] = np.arange(15).repeat(4)
    frame.to_csv("t.csv", index=False)
    found = command("fit", "t.csv", "--target", "y", "--groups", "who", "--json")
    # The columns are unrelated to y, so no honest error is much below that of the mean.
    assert found["cv_errors"]["STEW"]["mean"] > 0.9 * frame["y"].var()
    assert "who" not in found["coefficients"] and not found["notes"]
    assert "asked for twice" in command(
        "fit", "t.csv", "--target", "y", "--groups", "who", "--predictors", "who", status=1
    )


@pytest.mark.parametrize("labels", [list(range(15)), list("abcdefghijklmno")])
@pytest.mark.parametrize("predictors", [None, ["x0", "x1"]])
def test_a_column_that_looks_like_a_group_is_named(command, labels, predictors):
    pd.read_csv(CASES / "repeated-rows/t.csv").assign(who=np.repeat(labels, 4)).to_csv("t.csv", index=False)
    assert "give --groups 'who'" in load_observations("t.csv", "y", predictors).group_warning


def test_a_repeated_id_is_a_group_and_a_plain_category_is_not(command):
    assert load_observations(CASES / "period-ten/by_block.csv", "crop").group_warning is None
    flats(0).assign(personID=np.arange(16) // 2).to_csv("t.csv", index=False)
    assert "give --groups 'personID'" in load_observations("t.csv", "rent", ["size"]).group_warning


def test_a_linear_model_of_a_yes_or_no_target_gets_a_note(command):
    options = ("--no-compare", "--model", "stew", "--target")
    assert "linear probability model" in command("fit", CASES / "binary-target/t.csv", *options, "passed")
    assert "linear probability model" not in command("fit", CASES / "excel-files/utf8.csv", *options, "rent")


def test_a_table_sorted_by_block_gives_the_fit_of_one_sorted_by_variety(command):
    first, second = (
        command("fit", CASES / f"period-ten/by_{name}.csv", "--target", "crop", "--json", "--no-compare")
        for name in ("block", "variety")
    )
    assert figures(first) == pytest.approx(figures(second))
    assert first["coefficients"]["water"] == pytest.approx(0.39, abs=0.02)


def test_a_fit_uses_one_blas_thread_and_shows_progress(command, monkeypatch):
    threads, steps = [], []
    solver, counted = quadratic.stew_path, table_fit.progress

    def watched_solver(*arguments, **keywords):
        threads.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return solver(*arguments, **keywords)

    monkeypatch.setattr(quadratic, "stew_path", watched_solver)
    monkeypatch.setattr(table_fit, "progress", lambda *arguments: steps.append(arguments[0]) or counted(*arguments))
    with threadpool_limits(2):
        command("fit", CASES / "excel-files/utf8.csv", "--target", "rent", "--model", "stew", "--no-compare")
    assert set(threads) == {1} and steps == ["Fitting"]


@examples(4)
@given(SEEDS, st.booleans())
def test_any_order_of_the_rows_gives_the_same_fit(command, seed, grouped):
    frame, found = flats(seed).assign(house=np.arange(16) // 2), []
    for rows in (frame, frame.sample(frac=1, random_state=seed)):
        rows.to_csv("t.csv", index=False)
        found.append(command("fit", "t.csv", "--target", "rent", "--json", *(["--groups", "house"] * grouped)))
    assert figures(found[0]) == pytest.approx(figures(found[1]), rel=1e-4, abs=1e-8)


@examples(2)
@given(SEEDS)
def test_any_order_of_the_rows_gives_the_same_choices(command, seed):
    frame, found = pd.read_csv(CASES / "unavailable/rows_removed.csv"), []
    for rows in (frame, frame.sample(frac=1, random_state=seed)):
        rows.to_csv("t.csv", index=False)
        found.append(command("choice", "t.csv", *TRIPS, "--penalty", "stew", "--json"))
    assert figures(found[0]) == pytest.approx(figures(found[1]), rel=1e-5)


ODD_CELLS = [
    "1,2",
    "7,25",
    "2,024",
    "1.234",
    "0.5",
    "Total",
    "Average",
    "NA",
    "",
    "a;b;c",
    "a\tb",
    "|",
    '"',
    "\n",
    "rent",
]


@examples(60)
@given(
    st.lists(st.sampled_from(ODD_CELLS), min_size=1, max_size=16),
    st.sampled_from(["note", "1,5", "a;b", "Total", "monthly rent"]),
    st.integers(0, 4),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t."]),
)
def test_a_column_that_is_not_used_never_changes_the_result(command, cells, name, place, marks):
    frame = flats(0)
    expected = frame[["size", "rooms"]].to_numpy(), frame["rent"].to_numpy()
    frame.insert(place, name, np.resize(cells, 16))
    frame.to_csv("t.csv", index=False, sep=marks[0], decimal=marks[1])
    problem = load_observations("t.csv", "rent", ["size", "rooms"])
    np.testing.assert_array_equal(problem.X, expected[0])
    np.testing.assert_array_equal(problem.y, expected[1])


ODD_TEXTS = st.sampled_from(["a", "A", "a b", "a_b", "a,b", "2019", "1.5", "NA", "=x", "é", "x;y", "-", "Total", "yes"])


@examples(30)
@given(
    st.lists(ODD_TEXTS, min_size=2, max_size=2, unique=True), st.lists(ODD_TEXTS, min_size=2, max_size=4, unique=True)
)
def test_whatever_is_saved_opens_and_predicts_its_own_table(command, names, levels):
    rng = np.random.default_rng(0)
    number, text, y = rng.normal(size=12), np.resize([*levels, "other"], 12), rng.normal(size=12)
    frame = pd.DataFrame({names[0]: number, names[1]: text})
    frame.assign(y=y).to_csv("t.csv", index=False)
    frame.to_csv("new.csv", index=False)
    command(
        "fit", "t.csv", "--target", "y", f"--categories={names[1]}", "--alpha", 0, "--no-compare", "--out", "m.json"
    )
    X = np.column_stack([number, pd.get_dummies(text, dtype=float)])
    found = np.array(command("predict", "m.json", "new.csv").split()[1:], float)
    np.testing.assert_allclose(found, X @ np.linalg.lstsq(X, y)[0], atol=1e-6)
