"""Loads the studies' data sets from a folder, or from their makers through a cache, and checks what it parsed."""

import hashlib
import io
import tarfile
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regression.categories import encode, find_levels
from regression.errors import Refusal
from regression.solvers.least_squares import Array
from regression.storage import read_bytes
from regression.studies.sources import SOURCES, Source, Upstream
from regression.terminal import require

MAX_BYTES = 64 * 2**20
TIMEOUT_SECONDS = 30


class DataSet(NamedTuple):
    name: str
    X: Array  # categories coded as in `categories`, NaN where missing
    y: Array
    predictors: list[str]

    def digest(self) -> str:
        """Changes with the numbers, so that a study never resumes on other data."""
        return digest_of_bits(np.where(np.isnan(self.X), np.nan, self.X), self.y)  # R's NA is a NaN with other bits


def digest_of_bits(X: Array, y: Array) -> str:
    return hashlib.sha256(X.tobytes() + y.tobytes()).hexdigest()[:16]


def load_data_set(name: str, data_dir: Path | None = None) -> DataSet:
    """One of `SOURCES`: `data_dir`/NAME.csv if a folder is given, else downloaded. Diabetes needs no download."""
    if name not in SOURCES:
        reason = "Fish is not public" if name.lower() == "fish" else f"there is no data set {name!r}"
        raise Refusal(f"{reason}: choose from {', '.join(SOURCES)}")
    source = SOURCES[name]
    file = None if data_dir is None else Path(data_dir, f"{name}.csv")
    if file is not None and (source.upstream is not None or file.exists()):
        data = read_bytes(file, MAX_BYTES)
        frame = _checked(lambda: pd.read_csv(io.BytesIO(data)), source, str(file))
    elif source.upstream is None:
        from sklearn.datasets import load_diabetes

        diabetes = load_diabetes(scaled=False, as_frame=True).frame
        diabetes = diabetes.round(4)  # as published. scikit-learn 1.6 has a few cells that are one bit off
        frame = _checked(lambda: diabetes.rename(columns={"target": "y"}), source, "scikit-learn's Diabetes")
    else:
        frame = _download(name, source, source.upstream)
    y = frame.pop(source.target).to_numpy(np.float64)
    frame = frame.astype(dict.fromkeys(source.coded, int)).astype(dict.fromkeys(source.coded, str))
    X, predictors = encode(frame, find_levels(frame))
    return DataSet(name, X, y, predictors)


def _checked(parse: Callable[[], pd.DataFrame], source: Source, origin: str) -> pd.DataFrame:
    """The columns that the study uses, if the table has the known shape and sums."""
    try:
        frame = parse()
    except Exception as error:  # the readers of five formats share no narrower type
        raise Refusal(f"{origin} cannot be read: {error}") from error
    if frame.shape != (source.rows, len(source.sums)):
        found = "{} rows and {} columns".format(*frame.shape)
        raise Refusal(f"{origin} has {found}, but the data set has {source.rows} and {len(source.sums)}")
    used = {name: total for name, total in source.sums.items() if total is not None}
    for name, expected in used.items():
        if name not in frame:
            raise Refusal(f"{origin} has no column {name!r}")
        column = frame[name]
        if not pd.api.types.is_numeric_dtype(column):
            column = pd.factorize(column.astype(object), sort=True)[0] + 1
        if not np.isclose(column.sum(), expected, rtol=1e-7, atol=0):
            raise Refusal(f"{origin} is not a true copy: {name!r} sums to {column.sum():.10g}, not {expected:.10g}")
    return frame[list(used)]


def _download(name: str, source: Source, upstream: Upstream) -> pd.DataFrame:
    pooch = require("pooch", "data")
    for reader in ("rdata", "xlrd"):  # or the lack of one would pass for a damaged download
        require(reader, "data")
    pooch.get_logger().setLevel("WARNING")
    cache = pooch.utils.cache_location(pooch.os_cache("stew-tetris"), env="STEW_CACHE_DIR")
    stored = upstream.addresses[0].rpartition("/")[2]
    failures = []
    for address in upstream.addresses:
        try:
            file = Path(
                pooch.retrieve(address, None, stored, cache, None, pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
            )
        except OSError as error:
            failures.append(f"{address}: {error}")
            continue
        try:
            return _checked(partial(_parse, file, source, upstream), source, address)
        except ValueError:
            file.unlink(missing_ok=True)  # or an error page would be served from the cache for ever
            raise
    raise OSError(f"cannot download {name} ({'; '.join(failures)}): give --data-dir a folder with {name}.csv")


def _parse(file: Path, source: Source, upstream: Upstream) -> pd.DataFrame:
    if upstream.member is None:
        data = file.read_bytes()
    elif file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            data = archive.read(upstream.member)
    else:
        with tarfile.open(file) as package:
            data = (package.extractfile(upstream.member) or io.BytesIO()).read()
    frame = READERS[upstream.layout](io.BytesIO(data))
    return frame.rename(columns=dict(zip(frame.columns, source.sums, strict=False)))


def _read_excel(file: io.BytesIO) -> pd.DataFrame:
    import xlrd

    sheet = xlrd.open_workbook(file_contents=file.read(), logfile=io.StringIO()).sheet_by_index(0)
    return pd.DataFrame(
        [[None if cell == "" else cell for cell in sheet.row_values(row)] for row in range(1, sheet.nrows)]
    )


def _read_r(file: io.BytesIO) -> dict[str, pd.DataFrame]:
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # on classes, such as tibbles, that it reads as plain frames
        return rdata.read_rda(file, default_encoding="utf-8")


def _read_algae(file: io.BytesIO) -> pd.DataFrame:
    """The competition's training rows, then its test rows with their answers."""
    frames = {name: frame.reset_index(drop=True) for name, frame in _read_r(file).items()}
    return pd.concat([frames["algae"], frames["test.algae"].join(frames["algae.sols"])], ignore_index=True)


READERS: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    "commas": partial(pd.read_csv, header=None),
    "spaces": partial(pd.read_csv, header=None, sep=r"\s+", na_values="?"),
    "semicolons": partial(pd.read_csv, sep=";"),
    "row names": partial(pd.read_csv, index_col=0),
    "excel": _read_excel,
    "r": lambda file: next(iter(_read_r(file).values())),
    "algae": _read_algae,
}
