import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from regression import STEW, STEWCV, BayesianSTEW, ConditionalLogit, ConditionalLogitCV, EqualWeights, TotalVariation
from regression.errors import Refusal
from regression.solvers.folds import assign_folds, assign_set_folds
from regression.tables.saved_model import SavedModel

MODEL = Path(__file__).parents[2] / "fixtures/regression_model_v1.json"
CHOICE = ("choice", "choices.csv", "--set", "trip", "--chosen", "took", "--predictors", "cost", "speed")


@pytest.fixture
def data(command):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    X /= X.std(axis=0)
    y = X @ [1, -2, 0.5] + rng.normal(size=30)
    frame = pd.DataFrame(X, columns=["a", "[b]$", "=c"]).assign(y=y)
    frame.to_csv("full.csv", index=False)
    frame.loc[4, "a"], frame.loc[30] = np.nan, [1, 2, 3, np.nan]
    frame.to_csv("gaps.csv", index=False)
    return X, y


@pytest.fixture
def choices(command):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 3, 2))
    took = np.eye(3)[(X @ [-1, 1] + rng.gumbel(size=(40, 3))).argmax(axis=1)].ravel()
    trips = 10**17 + np.arange(40).repeat(3)  # too close to tell apart as floats
    frame = pd.DataFrame(X.reshape(-1, 2), columns=["cost", "speed"]).assign(took=took, trip=trips)
    frame.to_csv("choices.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ("", BayesianSTEW()),
        ("--directions [B]$=-,=c=+", BayesianSTEW([0, -1, 1])),
        ("--model stew", STEWCV()),
        ("--directions auto", STEWCV()),
        ("--model stew --directions a=+,[b]$=-", STEWCV(directions=[1, -1, 0])),
        ("--alpha 2", STEW(2)),
        ("--alpha 2 --model stew-l1 --directions ?,-,0", STEW(2, q=1, directions=[0, -1, 0])),
        ("--model stew-l1 --directions lasso", STEWCV(q=1, directions="lasso")),
        ("--alpha 2 --directions -,-,+", STEW(2, directions=[-1, -1, 1])),
        ("--model equal-weights", EqualWeights()),
        ("--model total-variation --alpha 3", TotalVariation(3)),
        ("--model ridge --alpha 3", Ridge(3)),
        ("--model lasso --alpha 0.2", Lasso(0.2, tol=1e-10)),
        ("--model non-negative-lasso --alpha 0.2 --directions 1,1,1", Lasso(0.2, positive=True, tol=1e-10)),
    ],
)
def test_fit_and_predict_agree_with_the_estimators(command, data, options, estimator):
    found = command("fit", "full.csv", "--target", "y", "--json", "--no-compare", "--out", "m.json", *options.split())
    estimator.fit(*data)
    assert found["rows"] == 30 and list(found["coefficients"]) == ["a", "[b]$", "=c"]
    np.testing.assert_allclose(list(found["coefficients"].values()), estimator.coef_, atol=1e-5)
    predictions = np.array(command("predict", "m.json", "full.csv").split()[1:], float)
    np.testing.assert_allclose(predictions, estimator.predict(data[0]), atol=1e-4)


def test_errors_are_from_nested_cross_validation(command, data):
    found, (X, y) = command("fit", "gaps.csv", "--target", "y", "--json", "--model", "elastic-net"), data
    X[4, 0] = np.nan
    predictions = cross_val_predict(
        make_pipeline(SimpleImputer(), STEWCV()), X, y, cv=PredefinedSplit(assign_folds(X, y))
    )
    assert found["cv_errors"]["STEW"]["mean"] == pytest.approx(np.mean((predictions - y) ** 2))
    assert (found["rows"], found["dropped_rows"], found["imputed_cells"]) == (30, 1, 1)


def test_the_plain_output_has_names_directions_counts_and_rivals(command, data):
    out = command("fit", "gaps.csv", "--target", "Y", "--directions", "0,-,+")
    assert "30 rows used, 1 dropped" in out and "1 missing cell" in out and "non-negative lasso" in out
    assert next(line for line in out.splitlines() if line.startswith("[b]$")).endswith("-")


def test_out_replaces_only_a_model(command, data):
    before = Path("full.csv").read_bytes()
    assert "not a model" in command("fit", "full.csv", "--target", "y", "--out", "full.csv", status=1)
    assert Path("full.csv").read_bytes() == before


def test_the_stored_format_predicts_by_name(command):
    Path("new.csv").write_text("other;Kind; SIZE\nx;old;20,5\n7;new;NA\n;;10\n")
    assert command("predict", MODEL, "new.csv") == "predicted_=rent\n265.0\n600.0\n190.0\n"
    Path("new.csv").write_text("size,kind\n1,ruined\n")
    assert "'ruined'" in command("predict", MODEL, "new.csv", status=1)
    Path("new.csv").write_text("sise,kind\n1,old\n")
    assert "nearest names are 'sise'" in command("predict", MODEL, "new.csv", status=1)


NAMES = st.sampled_from(["size", "kind", "kind=old", "old", ""])
VALUES = st.recursive(
    st.none() | st.floats() | st.just(10**400) | NAMES,
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=4,
)


@given(st.sampled_from(["predictors", "levels", "intercept", "coefficients", "means"]), VALUES)
def test_a_mangled_model_is_refused_or_predicts(tmp_path_factory, field, value):
    model, table = (tmp_path_factory.getbasetemp() / name for name in ("mangled.json", "mangled.csv"))
    model.write_text(json.dumps(json.loads(MODEL.read_text()) | {field: value}))
    table.write_text("size,kind\n1,old\n")
    try:
        assert np.isfinite(SavedModel.load(model).predict(table)[0]).all(axis=None)
    except Refusal as error:
        assert "mangled" in str(error)


def test_choice_agrees_with_the_estimators(command, choices):
    X, took, trips = choices[["cost", "speed"]], choices["took"], choices["trip"]
    found, plain = command(*CHOICE, "--json"), ConditionalLogit().fit(X, took, trips)
    np.testing.assert_allclose(
        [list(found[key].values()) for key in ("coefficients", "std_errors")], [plain.coef_, plain.std_error_]
    )
    member = np.arange(40).repeat(3)
    fold_of = assign_set_folds(X.to_numpy(), took.to_numpy(), member)[member]
    folds = [fold_of == fold for fold in range(10)]
    scores = [plain.fit(X[~held], took[~held], trips[~held]).score(X[held], took[held], trips[held]) for held in folds]
    assert found["cv_errors"]["no penalty"]["mean"] == pytest.approx(-np.mean(scores))
    found = command(*CHOICE, "--penalty", "stew", "--json", "--no-compare")
    assert found["directions"] == {"cost": -1, "speed": 1}
    assert found["alpha"] == pytest.approx(ConditionalLogitCV(directions="auto").fit(X, took, trips).alpha_)


def test_choice_counts_what_is_missing_and_names_what_is_wrong(command, choices):
    choices.loc[choices["took"].idxmax(), "took"] = np.nan
    choices.to_csv("choices.csv")
    out = command(*CHOICE, "--no-compare")
    assert "117 rows in 39 sets used, 3 dropped" in out
    choices.loc[3:5, "took"] = 1
    choices.to_csv("choices.csv")
    assert f"set '{10**17 + 1}' has 3 chosen rows" in command(*CHOICE, status=1)
    assert "--alpha needs a --penalty" in command(*CHOICE, "--alpha", 1, status=1)


def test_the_version_is_the_distributions(command):
    assert command("--version").strip() == version("stew-tetris")


def test_help_loads_nothing_heavy():
    code = "import sys, regression.cli as c; c.main(); print({'numpy', 'pandas', 'joblib'} & set(sys.modules))"
    out = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert "two-group" in out and "study" in out and out.endswith("set()\n")


def test_a_plain_fit_and_its_predictions_load_no_library_that_they_can_do_without(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n" + "".join(f"{i},{i * i % 7},{i + i % 3}\n" for i in range(20)))
    for line, spared in {
        "fit t.csv --target y --out m.json": "sklearn",
        "predict m.json t.csv": "scipy.special",
    }.items():
        code = f"import sys, regression.cli; assert regression.cli.main() == 0 and {spared!r} not in sys.modules"
        subprocess.run([sys.executable, "-c", code, *line.split()], cwd=tmp_path, check=True, capture_output=True)
