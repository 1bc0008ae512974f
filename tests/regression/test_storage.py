import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from regression import storage
from regression.seeding import seed_sequence


def test_streams_differ_in_every_part_of_their_key():
    keys = [(0, "a"), (1, "a"), (0, "b"), (0, "a", 0), (0, "a", 0, 0), (0, "a", 0, 1), (0, "a", 1), (0, "a", 2**32)]
    assert len({seed_sequence(*key).generate_state(1)[0] for key in keys}) == len(keys)
    assert seed_sequence(np.int8(1), "a", np.uint64(2)).entropy == seed_sequence(1, "a", 2).entropy


@pytest.mark.parametrize("seed", [-1, 1.5, "1", None, True])
def test_a_wrong_seed_is_named(seed):
    with pytest.raises(ValueError, match="seed must be a whole number"):
        seed_sequence(seed, "a")


def test_json_comes_back_with_its_marks(tmp_path):
    storage.write_json(tmp_path / "new/a.json", "kind", {"x": np.arange(2), "y": np.float32(0.5), "z": Path("é")})
    expected = {"format": "kind", "format_version": 1, "x": [0, 1], "y": 0.5, "z": "é"}
    assert storage.read_json(tmp_path / "new/a.json", "kind", version=2) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "kind", "format_v', "damaged"),
        pytest.param("[" * 100_000, "damaged", id="nested"),
        ("[]", "not a kind file"),
        ('{"format": "other", "format_version": 1}', "its format is 'other'"),
        ('{"format": "kind", "format_version": "1"}', "format_version is '1'"),
        ('{"format": "kind", "format_version": 2}', "newer"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.json.*{message}"):
        storage.read_json(tmp_path / "a.json", "kind")


def test_folders_and_endless_files_are_refused(tmp_path):
    with pytest.raises(OSError, match=r"cannot read .*directory"):
        storage.read_json(tmp_path, "kind")
    with pytest.raises(OSError, match="is a folder"):
        storage.write_atomic(tmp_path, b"")
    with pytest.raises(ValueError, match="limit of 2 MB"):
        storage.read_bytes("/dev/zero", 2**21)


@given(st.binary() | st.lists(st.none() | st.integers()).map(lambda value: json.dumps(value).encode()))
def test_arbitrary_bytes_are_refused(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzz.json"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"fuzz\.json"):
        storage.read_json(path, "kind")


def test_a_write_keeps_links_and_modes_and_a_failed_one_keeps_the_old_file(tmp_path, monkeypatch):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    storage.write_atomic(link, b"old")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.write(-1, b""))
    with pytest.raises(OSError, match="cannot write"):
        storage.write_atomic(link, b"new")
    assert real.read_bytes() == b"old" and set(tmp_path.iterdir()) == {real, link}


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    storage.write_csv(tmp_path / "a.csv", ["=A1", "b,\n"], [["@x", -1.5], ["-2e3", np.float64(0.1)], [" +a", None]])
    with (tmp_path / "a.csv").open() as file:
        assert list(csv.reader(file)) == [["'=A1", "b,\n"], ["'@x", "-1.5"], ["-2e3", "0.1"], ["' +a", ""]]


def test_a_figure_is_saved(tmp_path):
    storage.save_figure(tmp_path / "a.png", Figure(figsize=(2, 1), dpi=10))
    with Image.open(tmp_path / "a.png") as image:
        assert image.size == (20, 10)


@given(st.lists(st.floats(allow_nan=False) | st.text(), max_size=20))
def test_whatever_is_written_opens(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("written") / "a.json"
    try:
        storage.write_json(path, "kind", {"values": values}, limit=200)
    except ValueError as error:
        assert "could not be opened" in str(error) and not path.exists()
    else:
        assert storage.read_json(path, "kind", limit=200)["values"] == values
