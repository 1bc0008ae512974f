"""`stew-regression study`. Each command imports its study when it runs, so that help is quick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from regression.errors import Refusal
from regression.studies import SIZES
from regression.studies.sources import SOURCES
from regression.tables.format import DEFAULT_FORMAT, TableFormat
from regression.terminal import print_table, printable

if TYPE_CHECKING:
    from regression.studies.datasets import DataSet
    from regression.studies.repetitions import StudyRun

PRIORS = ("U(2, 8)", "U(0, 2)", "U(-0.5, 1.5)", "U(-1, 1)", "U(0, 50)")

app = App(name="study", help="Rerun the supervised studies of Lichtenberg and Şimşek (2019).")
Names = Annotated[list[str] | None, Parameter(consume_multiple=1, negative=())]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path
    """The folder for the tables and plots. The same command resumes there, or adds repetitions."""
    repetitions: int | None = None
    """By default, as many as take about a minute."""
    full: Annotated[bool, Parameter(negative=())] = False
    """Run at the paper's size, on the paper's data."""
    seed: int = 0
    """Of every random draw."""
    jobs: int | None = None
    """Worker processes. By default one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    fresh: Annotated[bool, Parameter(negative=())] = False
    """Remove the results in --out, and start again."""

    def start(self, quick: int, full: int) -> "StudyRun":
        from regression.studies.repetitions import StudyRun

        default = full if self.full else quick
        count = default if self.repetitions is None else self.repetitions
        return StudyRun(self.out, count, self.seed, self.jobs, self.scheduler, self.fresh)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DataOptions:
    data_dir: Path | None = None
    """A folder of the public data sets as NAME.csv. Without one they are downloaded, with the data extra."""
    csv: Path | None = None
    """A table of your own."""
    target: str | None = None
    """The column of --csv to predict."""
    predictors: Names = None
    """The columns of --csv to predict from. By default all the others."""
    categories: Names = None
    """Columns of --csv to read as categories, whatever they look like."""
    format: TableFormat = DEFAULT_FORMAT

    def at_hand(self) -> list[str]:
        """The public data sets that need no download: those in the folder, or else Diabetes."""
        if self.data_dir is None:
            return ["diabetes"]
        if found := [name for name in SOURCES if (self.data_dir / f"{name}.csv").exists()]:
            return found
        raise Refusal(f"{self.data_dir} is not a folder with any of {', '.join(f'{name}.csv' for name in SOURCES)}")

    def load(self, names: Sequence[str]) -> list["DataSet"]:
        """These public data sets, and then the user's."""
        from regression.studies.datasets import DataSet, load_data_set
        from regression.tables.observations import describe_left_out, load_observations

        describes_table = self.predictors or self.categories or self.format != DEFAULT_FORMAT
        if (self.csv is None) != (self.target is None) or (self.csv is None and describes_table):
            raise Refusal("--csv and --target go together, and the other options for a table need them")
        loaded = [load_data_set(name, self.data_dir) for name in names]
        if self.csv is None or self.target is None:
            return loaded
        own = load_observations(
            self.csv, self.target, self.predictors, categories=self.categories or (), format=self.format
        )
        notes = [f"{len(own.y)} rows used", f"{own.dropped_rows} dropped for lack of a target"]
        notes += [f"{count} cells of {name} imputed" for name, count in own.missing_cells.items()]
        print(printable(f"{self.csv}: {', '.join(notes)}"))
        if own.left_out:
            print(printable(describe_left_out(own.left_out)))
        return [*loaded, DataSet(self.csv.stem, own.X, own.y, own.names)]


NO_DATA = DataOptions()


@app.command
def simulation(
    *,
    running: RunOptions,
    prior: Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)] = None,
    features: int = 20,
) -> None:
    """Learning curves for priors on the true weights (Figure 7), and bias and variance (Theorem 1).

    Parameters
    ----------
    prior
        "U(low, high)" or "N(mean, deviation)". Repeat the option for several. By default there are five.
    features
        The number of predictors.
    """
    from regression.studies.priors import Prior
    from regression.studies.simulation import study

    run = running.start(quick=80, full=400)
    _show(study([Prior.parse(text) for text in prior or PRIORS], features, run), "mean test MSE", run)


@app.command
def real(*, running: RunOptions, data: DataOptions = NO_DATA, data_sets: Names = None) -> None:
    """Learning curves on real data (Figures 9 and 10), and their averages.

    Parameters
    ----------
    data_sets
        Which public data sets, or "none". By default Diabetes, or those in --data-dir, or with --full all twelve.
        The paper's thirteenth, Fish, is not public.
    """
    from regression.studies.real import study

    names = data_sets or (list(SOURCES) if running.full else data.at_hand())
    loaded = data.load([name for name in names if name != "none"])
    run = running.start(quick=120 // max(len(loaded), 1), full=200)
    averages = study(loaded, run)
    where = f"on {loaded[0].name}" if len(loaded) == 1 else f"averaged over {len(loaded)} data sets"
    _show(averages, f"median test RMSE {where}", run)


@app.command
def paths(*, running: RunOptions, data: DataOptions = NO_DATA, data_set: str | None = None) -> None:
    """Regularization paths of STEW and of total variation (Figure 8). A repetition is one random order.

    Parameters
    ----------
    data_set
        Which public data set, if not --csv. By default Diabetes, or the paper's Rent with --data-dir or --full.
    """
    from regression.studies.paths import study

    if data_set and data.csv:
        raise Refusal("the paths are of one data set: give --data-set or --csv, not both")
    name = data_set or ("rent" if running.full or "rent" in data.at_hand() else "diabetes")
    (loaded,) = data.load([] if data.csv else [name])
    study(loaded, running.start(quick=3, full=3))
    print(printable(f"The paths on {loaded.name} are in {running.out}"))


def _show(curves: Mapping[str, Mapping[str, Any]], measure: str, run: "StudyRun") -> None:
    for title, methods in curves.items():
        rows = [(method, *(f"{error:#.4g}".rstrip(".") for error in curve)) for method, curve in methods.items()]
        print_table(f"{title}: {measure}", ("training rows", *SIZES[: len(methods["STEW"])]), rows)
    print(printable(f"The tables and plots of {run.repetitions} repetitions are in {run.out}"))
