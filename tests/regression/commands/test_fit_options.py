"""Intervals, directions by name, weights, yes-or-no targets, plots, and saved models of choices."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import PredefinedSplit

from regression import BayesianSTEW, ConditionalLogit, LogisticSTEW, LogisticSTEWCV
from regression.errors import Refusal
from regression.solvers.folds import assign_folds
from regression.tables import saved_model
from regression.tables.directions import read_directions
from regression.tables.fit import FitRequest, TableFit
from regression.tables.observations import load_observations

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FIXTURES = Path(__file__).parents[2] / "fixtures"
COLUMNS = ["size", "age", r"$\x$"]
FIT = ("fit", "t.csv", "--target", "y")
QUICK = (*FIT, "--no-compare", "--json")
TRIPS = ("--set", "trip", "--chosen", "took", "--predictors", "cost", "time", "mode", "--available", "avail")


@pytest.fixture
def table(command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(24, 3)) * [10, 1, 3] + 5, columns=COLUMNS)
    frame["y"] = frame @ np.array([0.2, -2, 0]) + rng.normal(size=24)
    return write(frame)


def write(frame):
    frame.to_csv("t.csv", index=False)
    return frame


def predictions(command, *options, file="t.csv"):
    return pd.read_csv(io.StringIO(command("predict", "m.json", file, *options)), skip_blank_lines=False)


def values(result, key):
    return list(result[key].values())


@pytest.mark.parametrize("columns", [0, 70])
def test_intervals_are_the_estimators(command, table, columns):
    table = write(table.join(pd.DataFrame(np.random.default_rng(1).normal(size=(24, columns))).add_prefix("x")))
    X = table.drop(columns="y")
    found, model = (
        command(*QUICK, "--directions", "Age=-, size=+", "--out", "m.json"),
        BayesianSTEW({"size": 1, "age": -1}),
    )
    assert_allclose(values(found, "std_errors"), model.fit(X, table.y).std_error_)
    assert_allclose(values(found, "intervals"), model.coef_interval())
    write(X + 1)
    assert_allclose(predictions(command, "--intervals")[["lower_95", "upper_95"]], model.predict_interval(X + 1))
    assert_allclose(predictions(command, "--level", 0.5)[["lower_50", "upper_50"]], model.predict_interval(X + 1, 0.5))
    assert "level must" in command("predict", "m.json", "t.csv", "--level", 95, status=1)


def test_a_missing_cell_widens_its_interval(command, table):
    command(*QUICK, "--out", "m.json")
    write(table.assign(size=np.nan))
    found = predictions(command, "--intervals")
    assert table.y.between(found.lower_95, found.upper_95).mean() > 0.9
    write(table.assign(size=table["size"].mean()))
    narrow = predictions(command, "--intervals")
    assert_allclose(narrow.predicted_y, found.predicted_y)
    assert table.y.between(narrow.lower_95, narrow.upper_95).mean() < 0.8


def test_models_without_intervals_say_why(command, table, monkeypatch):
    monkeypatch.setattr(saved_model, "MAX_SPREAD_CELLS", 5)
    for model, cause in {"stew": "only bayesian-stew", "bayesian-stew": "too large"}.items():
        command(*QUICK, "--model", model, "--out", "m.json")
        assert cause in command("predict", "m.json", "t.csv", "--intervals", status=1)


def test_both_versions_of_the_stored_format_open_and_can_be_replaced(command, table):
    Path("new.csv").write_text("size,kind\n52,old\n")
    for version in (1, 2):
        Path("m.json").write_bytes((FIXTURES / f"regression_model_v{version}.json").read_bytes())
        assert_allclose(predictions(command, file="new.csv"), 580)
        if version == 2:  # scale^2 = 100 + 0.25 x 2^2 + 8 x (2 + 4 x 0.75)^2 = 301, and t = 2.228
            assert_allclose(predictions(command, "--intervals", file="new.csv").upper_95, 580 + 2.228139 * 301**0.5)
        assert command(*QUICK, "--out", "m.json")["model"] == "bayesian-stew"


@pytest.mark.parametrize(
    "damage",
    [{"factors": [[1]]}, {"amounts": []}, {"noise": -1}, {"freedom": 0}, {"link": "choice"}, {"set_column": "size"}],
)
def test_a_damaged_model_is_refused(command, damage):
    stored = json.loads((FIXTURES / "regression_model_v2.json").read_text())
    (stored["spread"] if set(damage) <= set(stored["spread"]) else stored).update(damage)
    Path("m.json").write_text(json.dumps(stored))
    assert "m.json is damaged" in command("predict", "m.json", "t.csv", status=1)


@given(
    st.dictionaries(st.sampled_from(["a", "b c", "kind=old", "x,y", "d=1", "-"]), st.sampled_from("+-0?"), min_size=1)
)
def test_directions_by_name(signs):
    names = ["a", "b c", "kind=old", "x,y", "d=1", "-"]
    expected = [{"+": 1, "-": -1}.get(signs.get(name), 0) for name in names]
    assert read_directions(", ".join(f"{name.upper()}={sign}" for name, sign in signs.items()), names) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sise=+", "nearest names are .'size'"),
        ("kind=+", "'kind=old=."),
        ("size=+,size=-", "twice"),
        ("+", "has 1 signs"),
        *((text, "must be") for text in ("", "size", "size=up", "size=+,age")),
    ],
)
def test_bad_directions_name_their_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        read_directions(text, ["size", "kind=old"])


@pytest.mark.parametrize("model", ["bayesian-stew", "equal-weights"])
def test_a_direction_that_the_data_contradict_gets_a_warning(command, table, model):
    assert not command(*QUICK, "--model", model, "--directions", "size=+,age=-")["notes"]
    warning = command(*QUICK, "--model", model, "--directions", "size=+,age=+")["notes"][0]
    assert "contradict the direction given for 'age'." in warning


def test_weights_are_relative(command, table):
    weights, found = np.arange(24) % 4, []
    for scale in (1, 1e6 / 3):
        write(table.assign(w=scale * weights))
        found.append(command(*FIT, "--weights", "w", "--json"))
    for key in ("coefficients", "std_errors"):
        assert_allclose(values(found[0], key), values(found[1], key))
    assert (found[0]["rows"], found[0]["weightless_rows"]) == (18, 6)
    assert found[0]["effective_rows"] == pytest.approx(36**2 / 84)
    X, y, counts = (
        table[COLUMNS].to_numpy()[weights > 0],
        table.y.to_numpy()[weights > 0],
        weights[weights > 0] * 36 / 84,
    )
    assert_allclose(values(found[0], "std_errors"), BayesianSTEW().fit(X, y, counts).std_error_)
    squares = np.zeros(18)
    for train, test in PredefinedSplit(assign_folds(X, y)).split():
        w = counts[train]
        squares[test] = (BayesianSTEW().fit(X[train], y[train], w * w.sum() / (w @ w)).predict(X[test]) - y[test]) ** 2
    assert found[1]["cv_errors"]["Bayesian STEW"]["mean"] == pytest.approx(np.average(squares, weights=counts))
    write(table.assign(w=0.1))
    assert command(*QUICK, "--weights", "w") == command(*QUICK, "--predictors", *COLUMNS)


@pytest.mark.parametrize(
    ("first", "others", "cause"),
    [
        (-1, 1, "row 2, column 'w': '-1.0' is negative"),
        (0, 0, "all zero"),
        (np.nan, 1, "in every row"),
        (999, 1, "worth of"),
    ],
)
def test_bad_weights_name_their_cause(command, table, first, others, cause):
    write(table.assign(w=[first] + 23 * [others]))
    assert cause in command(*QUICK, "--weights", "w", status=1)


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ((), LogisticSTEWCV()),
        (("--directions", "age=-,size=+"), LogisticSTEWCV([1, -1, 0])),
        (("--alpha", 2), LogisticSTEW(2)),
    ],
)
def test_a_yes_or_no_target_gets_probabilities(command, table, options, model):
    X, y = table[COLUMNS].to_numpy(), (table.y > table.y.median()).to_numpy()
    write(table.assign(y=np.where(y, "yes", "no")))
    found = command(*FIT, "--json", "--out", "m.json", *options)
    assert (found["model"], found["cv_measure"]) == ("logistic-stew", "log-loss")
    assert_allclose(predictions(command).predicted_y, model.fit(X, y).predict_proba(X)[:, 1])
    losses = []
    for train, test in PredefinedSplit(assign_folds(X, y)).split():
        losses += list(-model.fit(X[train], y[train]).predict_log_proba(X[test])[np.arange(len(test)), y[test] * 1])
    errors = found["cv_errors"]
    assert errors.get("this fit", errors["logistic STEW"])["mean"] == pytest.approx(np.mean(losses))


def test_awkward_tables_get_a_fit_or_a_reason(command, table):
    write(table.assign(y=1, age=7))
    notes = command(*FIT, "--json")["notes"]
    assert "'y' is the same in every row" in notes[0] and "unknown, for 'age'" in notes[1]
    assert "both 0 and 1" in command(*FIT, "--model", "logistic-stew", status=1)
    assert "know beforehand" in command(*FIT, "--model", "bayesian-stew", "--directions", "lasso", status=1)
    write(table.assign(y=np.arange(24) == 0))
    assert all(score["mean"] < 0.5 for score in values(command(*FIT, "--json"), "cv_errors"))
    write(table.assign(y=2 * table.age))
    assert "give 'y' exactly" in command(*QUICK)["notes"][0]
    write(table[:2])
    assert values(command(*FIT, "--json", "--directions", "+,-,0"), "std_errors") == [None] * 3


def test_related_rows_keep_their_cross_validation(command, table):
    write(table.assign(who=np.arange(24) // 3))
    assert command(*QUICK, "--groups", "who")["model"] == "stew"
    assert "too narrow" in command(*QUICK, "--groups", "who", "--model", "bayesian-stew")["notes"][0]


def test_plots_show_the_weights_per_standard_deviation(command, table):
    data, deviations = load_observations("t.csv", "y"), table[COLUMNS].std(ddof=0).to_numpy()
    fitted = TableFit(data, FitRequest.of(data, None, None, None))
    (axes,) = fitted.figure().axes
    assert_allclose(axes.lines[-1].get_xdata(), fitted.coef * deviations)
    assert_allclose(
        np.array(axes.collections[0].get_segments())[:, :, 0], fitted.posterior.intervals() * deviations[:, None]
    )
    fitted = TableFit(data, FitRequest.of(data, "stew", None, None))
    _, *paths, mark = fitted.figure().axes[0].lines
    at_mark = [line.get_ydata()[line.get_xdata() == mark.get_xdata()[0]][0] for line in paths]
    assert_allclose(sorted(at_mark), sorted(fitted.coef * deviations))
    command(*QUICK, "--alpha", 0, "--plot", "path.svg")
    command(*QUICK, "--plot", "weights.PNG")
    assert COLUMNS[2] in Path("path.svg").read_text() and Path("weights.PNG").read_bytes().startswith(b"\x89PNG")
    assert "ends in .png" in command(*QUICK, "--plot", "p.txt", status=1)
    assert "of its own" in command(*QUICK, "--plot", "m.png", "--out", "m.png", status=1)


def test_a_saved_model_of_choices_predicts_within_each_set(command):
    frame = write(pd.read_csv(FIXTURES / "cases/unavailable/blanks.csv").sample(frac=1, random_state=0))
    found = command("choice", "t.csv", *TRIPS, "--out", "m.json", "--no-compare", "--json", "--directions", "cost=+")
    assert "contradict the direction given for 'cost'" in found["notes"][0]
    offered = frame[frame.avail == 1]
    X = pd.get_dummies(offered[["cost", "time", "mode"]], drop_first=True, dtype=float)
    expected = ConditionalLogit().fit(X, offered.took, offered.trip).predict_proba(X, offered.trip)
    write(frame.drop(columns="took"))
    probabilities = predictions(command).predicted_took.to_numpy()
    assert_allclose(probabilities[frame.avail == 1], expected, rtol=1e-6)
    assert not probabilities[frame.avail == 0].any()
    write(frame.assign(trip=frame.trip.where(np.arange(len(frame)) > 0), avail=0))
    assert_allclose(predictions(command).predicted_took[:2], [np.nan, 0])
    write(frame.assign(avail=1))
    assert "needs all its attributes" in command("predict", "m.json", "t.csv", status=1)
    assert "not a model" in command("choice", "t.csv", *TRIPS, "--out", "t.csv", status=1)
