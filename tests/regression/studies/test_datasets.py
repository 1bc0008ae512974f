import io
import struct
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_array_equal

from regression.errors import MissingExtra
from regression.studies.datasets import load_data_set
from regression.studies.sources import SOURCES

# Each made-up data set is this table, in its upstream's format.
TABLE = pd.DataFrame({"y": [1.5, 2.0, 4.0], "x": [10.0, np.nan, 30.0], "kind": ["b, c", "a", "b, c"]})
SUMS = {"y": 7.5, "x": 40, "kind": 5}
CODED = [[10, 1], [np.nan, 0], [30, 1]]


def excel(_):
    """A worksheet in the oldest binary format: a first record, one for each cell, and a last."""

    def record(code, body):
        return struct.pack("<HH", code, len(body)) + body

    cells = [record(0x42, struct.pack("<H", 1252))]
    for row, values in enumerate([["Strength (MPa)", "Age (day)", "Kind"], *TABLE.to_numpy()]):
        for column, value in enumerate(values):
            place = struct.pack("<HH3x", row, column)
            if isinstance(value, str):
                cells.append(record(4, place + bytes([len(value)]) + value.encode()))
            elif not np.isnan(value):
                cells.append(record(3, place + struct.pack("<d", value)))
    return record(9, struct.pack("<HH", 7, 0x10)) + b"".join(cells) + record(10, b"")


def r_file(folder, frames):
    rdata.write_rda(folder / "made.rda", frames, compression="xz")
    return (folder / "made.rda").read_bytes()


def algae(folder):
    table = TABLE.astype({"kind": pd.CategoricalDtype(pd.Index(["b, c", "a"], dtype=object))})
    last = table[2:].reset_index(drop=True)
    return r_file(folder, {"algae.sols": last[["y"]], "algae": table[:2], "test.algae": last[["x", "kind"]]})


MAKERS = {
    "commas": lambda _: TABLE.to_csv(index=False, header=False).encode(),
    "spaces": lambda _: b'1.5   10.0\t"b, c"\r\n2.0   ?   \t"a"\r\n4.0   30.\t"b, c"\r\n',
    "semicolons": lambda _: b'"the y";"the x";"kind"\n1.5;10;b, c\n2;;a\n4;30;b, c\n',
    "row names": lambda _: TABLE.to_csv(index_label="rownames", na_rep="NA").encode(),
    "excel": excel,
    "r": lambda folder: r_file(folder, {"table": TABLE.astype({"kind": object})}),
    "algae": algae,
}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Points a data set at a server on loopback, and gives the file that the server holds for it."""
    monkeypatch.setenv("STEW_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.005,)).start()

    def publish(name):
        upstream = SOURCES[name].upstream
        paths = [urlsplit(address).path for address in upstream.addresses]
        local = upstream._replace(addresses=tuple(f"http://127.0.0.1:{server.server_port}{path}" for path in paths))
        monkeypatch.setitem(
            SOURCES, name, SOURCES[name]._replace(upstream=local, target="y", rows=3, sums=SUMS, coded=())
        )
        file = tmp_path / paths[-1][1:]  # for CRAN, the second address
        file.parent.mkdir(parents=True)
        data = MAKERS[upstream.layout](tmp_path)
        if upstream.member is None:
            file.write_bytes(data)
        elif file.suffix == ".zip":
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(upstream.member, data)
        else:
            with tarfile.open(file, "w:gz") as archive:
                member = tarfile.TarInfo(upstream.member)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return file

    yield publish
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", [name for name, source in SOURCES.items() if source.upstream])
def test_downloads_once(publish, name):
    file = publish(name)
    for _ in range(2):
        data = load_data_set(name)
        assert_array_equal(data.X, CODED)
        assert_array_equal(data.y, TABLE["y"])
        assert data.predictors == ["x", "kind=b, c"]
        file.unlink(missing_ok=True)


@pytest.mark.parametrize("module", ["pooch", "rdata", "xlrd"])
def test_a_download_first_asks_for_the_data_extra(publish, tmp_path, monkeypatch, module):
    publish("rent")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtra, match=rf"needs {module}.*\[data\]"):
        load_data_set("rent")
    assert not (tmp_path / "cache").exists()
    assert len(load_data_set("diabetes").y) == 442


@pytest.mark.parametrize("name", ["abalone", "rent", "wages"])
def test_a_bad_download_is_refused_and_not_kept(publish, name):
    file = publish(name)
    good = file.read_bytes()
    file.write_text("<html>Down for maintenance</html>")
    with pytest.raises(ValueError, match=r"127\.0\.0\.1"):
        load_data_set(name)
    file.unlink()
    with pytest.raises(OSError, match=rf"cannot download {name} .*404.*--data-dir"):
        load_data_set(name)
    file.write_bytes(good)
    assert_array_equal(load_data_set(name).X, CODED)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE[:2], "has 2 rows and 3 columns, but the data set has 3 and 3"),
        (TABLE.rename(columns={"x": "z"}), "no column 'x'"),
        (TABLE.replace(30.0, 31.0), "'x' sums to 41, not 40"),
        (TABLE.replace("a", "d"), "'kind' sums to 4, not 5"),
        (pd.DataFrame(), "cannot be read"),
    ],
)
def test_a_changed_copy_is_refused(publish, tmp_path, table, cause):
    publish("lung")
    table.to_csv(tmp_path / "lung.csv", index=False)
    with pytest.raises(ValueError, match=cause):
        load_data_set("lung", tmp_path)


def test_diabetes_needs_no_file_and_fish_is_not_public(tmp_path):
    assert load_data_set("diabetes").X.shape == load_data_set("diabetes", tmp_path).X.shape == (442, 10)
    with pytest.raises(OSError, match=r"rent\.csv"):
        load_data_set("rent", tmp_path)
    with pytest.raises(ValueError, match="Fish is not public"):
        load_data_set("fish", tmp_path)


def test_the_public_files_have_the_papers_predictors(reference_dir):
    loaded = [load_data_set(name, reference_dir / "data" / "regression") for name in SOURCES]
    counts = [len({name.partition("=")[0] for name in data.predictors}) for data in loaded]
    assert counts == [8, 5, 11, 5, 8, 10, 4, 7, 10, 22, 10, 11]
    assert loaded[5].digest() == load_data_set("diabetes").digest()
