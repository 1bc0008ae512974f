import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from regression_cases import random_problem

from regression import STEWCV, BayesianSTEW, EqualWeights
from regression.seeding import seed_sequence
from regression.studies import bias_variance, real, simulation
from regression.studies.commands import app
from regression.studies.datasets import DataSet
from regression.studies.priors import Prior
from regression.studies.repetitions import summary
from regression.terminal import run_command


def study(*tokens):
    return run_command(app, [*map(str, tokens), "--jobs", "1"])


@pytest.fixture
def own_csv(tmp_path):
    X, y = random_problem(25, 2)
    table = pd.DataFrame({"=cost": X[:, 0], r"$\bad$": X[:, 1], "kind": list("abcde") * 5, "y": y})
    table.iloc[3, 0] = table.iloc[4, 3] = np.nan
    table.to_csv(tmp_path / r"$\mine$.csv", index=False)
    return tmp_path / r"$\mine$.csv"


def test_a_repetition_follows_the_protocol():
    X, y = random_problem(60, 4)
    X[0, 0] = np.nan
    data = real.prepare(DataSet("made up", X, y, list("abcd")))
    assert_allclose(np.column_stack([data.X, data.y]).std(axis=0), 1)
    assert_allclose([data.X[0, 0], data.y.mean(), *data.X.mean(axis=0)], 0, atol=1e-12)
    test, training_sets = real.split(data, 0, 1)
    assert [len(rows) for rows in (test, *training_sets)] == [6, 5, 10, 15, 20, 30, 50]
    assert not set(test) & set(training_sets[-1])
    assert set(test) != set(real.split(data, 0, 2)[0])
    result, train = real.repeat([data], 0, 1)["made up"], training_sets[1]
    for source, directions in {"lasso": data.directions, "correlation": "correlation"}.items():
        for name, model in {"STEW": STEWCV, "equal weights": EqualWeights}.items():
            fitted = model(directions=directions, standardize=False).fit(data.X[train], data.y[train])
            rmse = np.sqrt(np.mean((fitted.predict(data.X[test]) - data.y[test]) ** 2))
            assert result[source][name][1] == pytest.approx(rmse)
    for name, directions in {"Bayesian STEW": data.directions, "Bayesian STEW, no directions": None}.items():
        fitted = BayesianSTEW(directions, standardize=False).fit(data.X[train], data.y[train])
        rmse = np.sqrt(np.mean((fitted.predict(data.X[test]) - data.y[test]) ** 2))
        assert result["lasso"][name][1] == pytest.approx(rmse)
    assert set(result["lasso"]) - set(result["correlation"]) == {"Bayesian STEW"}


def test_real_adds_a_users_table_and_resumes(tmp_path, own_csv, capsys):
    command = ["real", "--out", tmp_path / "out", "--csv", own_csv, "--target", "y", "--repetitions"]
    assert study(*command, 1) == 0
    assert "24 rows used, 1 dropped for lack of a target" in capsys.readouterr().out
    first = tmp_path / "out" / "replications" / "0000.json"
    written = first.stat().st_mtime_ns
    assert study(*command, 2) == 0
    assert first.stat().st_mtime_ns == written
    assert {file.stem for file in (tmp_path / "out").glob("*.png")} == {"figure9", "figure10", "averages"}
    table = pd.read_csv(tmp_path / "out" / "rmse.csv")
    assert table.groupby("data_set")["n"].max().to_dict() == {"diabetes": 200, r"$\mine$": 20}
    averages = pd.read_csv(tmp_path / "out" / "averages.csv").set_index(["directions", "method", "n"])["rmse"]
    expected = table[table["n"] <= 20].groupby(["directions", "method", "n"])["median"].mean()
    assert_allclose(averages.sort_index(), expected)

    own_csv.write_text(own_csv.read_text().replace(",a,", ",b,", 1))
    assert study(*command, 2) == 1
    assert "other settings" in capsys.readouterr().err


def test_paths_end_fused_and_keep_names_as_text(tmp_path, own_csv):
    assert study("paths", "--out", tmp_path / "out", "--csv", own_csv, "--target", "y", "--repetitions", 1) == 0
    table = pd.read_csv(tmp_path / "out" / "paths.csv")
    assert list(table["predictor"][:3]) == ["'=cost", r"$\bad$", "kind=b"]
    assert table["model"].nunique() == 4
    ends = table.groupby("model").tail(6)["weight"]
    assert_allclose(ends, ends.iloc[0], rtol=2e-3)
    assert (tmp_path / "out" / "figure8.png").exists()


def test_simulation_reports_the_error_on_new_rows(tmp_path):
    assert study("simulation", "--out", tmp_path, "--prior", "-1,3", "--features", 4, "--repetitions", 1) == 0
    table = pd.read_csv(tmp_path / "mse.csv").set_index(["prior", "method", "n"])["mean"]
    rng = np.random.default_rng(seed_sequence(0, "study simulation U(-1, 3)", 0))
    weights, X = rng.uniform(-1, 3, 4), rng.normal(size=(200, 4))
    model = STEWCV(directions=np.ones(4), standardize=False).fit(X[:10], (X @ weights + rng.normal(size=200))[:10])
    new = rng.normal(size=(200_000, 4))
    error = np.mean((model.predict(new) - new @ weights - rng.normal(size=len(new))) ** 2)
    assert table["U(-1, 3)", "STEW", 10] == pytest.approx(error, rel=0.02)


def test_the_lasso_resolves_noise_far_below_the_signal():
    errors = simulation.repeat([simulation.FIGURE_7], 20, 0, 0)["U(0, 50)"]
    for method in ("lasso", "non-negative lasso"):
        assert_allclose(errors[method][-3:], errors["ridge"][-3:], rtol=0.03)


def test_theorem_1():
    weights = np.array([0.5, 2, -0.5, 1, 3, 1.5])
    simulated, exact = bias_variance.simulate(weights, np.random.default_rng(0)), bias_variance.theory(weights)
    for method in simulated:
        assert_allclose(simulated[method], exact[method], rtol=0.1, atol=0.02)
    (equal_bias, equal_variance), (zero_bias, zero_variance) = (np.array(part)[:, -1] for part in simulated.values())
    assert zero_bias - equal_bias == pytest.approx(6 * weights.mean() ** 2, rel=0.01)
    assert equal_variance - zero_variance == pytest.approx(1, rel=0.1)  # not p, as the supplement has it


def test_summary():
    rows = list(summary({"STEW": np.array([[1.0], [2], [3], [6]]), "ridge": np.array([[2.0], [2], [4], [4]])}))
    assert rows[1] == ("ridge", 5, 3, 3, pytest.approx(3**-0.5), 0.625)


@pytest.mark.parametrize("text", ["U(0, 50)", "u(0,50)", " 0 , 5e1 "])
def test_ways_to_write_a_prior(text):
    assert Prior.parse(text) == simulation.FIGURE_7


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        *((["simulation", "--prior", text], "a prior is") for text in ("2,1", "N(0,-1)", "U(1)", "nan,1", "0,inf", "")),
        (["simulation", "--features", 1], "features"),
        (["simulation", "--seed", -1], "seed"),
        (["real", "--repetitions", 0], "repetitions"),
        (["real", "--data-sets", "none"], "one or more"),
        (["real", "--data-sets", "diabetes", "diabetes"], "different names"),
        (["real", "--data-sets", "fish"], "not public"),
        (["real", "--data-dir", "nowhere"], "not a folder with"),
        (["real", "--target", "y"], "go together"),
        (["paths", "--data-set", "diabetes", "--csv", "mine.csv"], "not both"),
    ],
)
def test_bad_options_name_their_cause_and_write_nothing(tmp_path, capsys, tokens, cause):
    assert study(*tokens, "--out", tmp_path / "out") == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_finished_study_from_the_first_release_reports_its_own_results(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "simulation-v1", tmp_path / "old")
    before = pd.read_csv(folder / "mse.csv")
    command = ["simulation", "--prior", "U(2, 8)", "--features", 3, "--out", folder, "--repetitions"]
    assert study(*command, 2) == 0
    shown = capsys.readouterr()
    assert "earlier release" in shown.out and "reused 2 of 2" in shown.err
    pd.testing.assert_frame_equal(pd.read_csv(folder / "mse.csv"), before)
    assert study(*command, 3) == 1 and "--fresh" in capsys.readouterr().err

    file = folder / "replications" / "0001.json"
    file.write_text(file.read_text().replace('"ridge"', '"rigde"'))
    assert study(*command, 2) == 1 and "0001.json is damaged" in capsys.readouterr().err
    assert study(*command, 1, "--fresh") == 0 and "earlier release" not in capsys.readouterr().out


def test_the_bits_of_a_missing_value_do_not_change_the_digest():
    X, y = np.array([[1.0], [np.nan]]), np.zeros(2)
    from_r = X.copy()
    from_r.view(np.uint64)[1] = 0x7FF00000000007A2
    plain, downloaded = DataSet("algae", X, y, ["x"]), DataSet("algae", from_r, y, ["x"])
    assert plain.digest() == downloaded.digest() != plain._replace(X=X + 1).digest()
    first_release = {"data": {"algae": hashlib.sha256(from_r.tobytes() + y.tobytes()).hexdigest()[:16]}}
    assert real.with_todays_digests([downloaded], first_release) == {"data": {"algae": plain.digest()}}
