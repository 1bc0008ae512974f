import errno
import importlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
import replication_tasks as tasks

from agents import estimate, evaluate, load_policy
from regression import storage
from regression.replications import results_folder, run_replications
from tetris_gym import Rules

FIXTURES = Path(__file__).parents[1] / "fixtures"
run = partial(run_replications, folder=None, settings={})


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def process(*arguments, **options):
    path = os.pathsep.join([str(Path(tasks.__file__).parent), *sys.path])
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | {"PYTHONPATH": path}, start_new_session=True, **options
    )
    with child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def expected():
    return run(tasks.draw, 8, jobs=1)


def test_results_are_the_same_on_workers_even_if_one_is_killed(expected, tmp_path):
    assert [(each["index"], each["threads"]) for each in expected] == [(i, 1) for i in range(8)]
    assert run(partial(tasks.draw_or_die_once, tmp_path / "died"), 8, jobs=2) == expected
    assert (tmp_path / "died").exists()


def test_a_task_that_always_kills_its_worker_is_given_up():
    with pytest.raises(OSError, match="workers keep dying"):
        run(tasks.die, 2, jobs=2)


def test_a_tasks_own_error_comes_through():
    with pytest.raises(ValueError, match="no such board"):
        run(tasks.refuse, 2, jobs=2)


def test_a_run_that_fails_at_once_does_not_claim_the_folder(expected, tmp_path):
    with pytest.raises(ValueError, match="no such board"):
        run(tasks.refuse, 1, folder=tmp_path, settings={"width": 99})
    assert run(tasks.draw, 1, folder=tmp_path, settings={"width": 9}) == expected[:1]


def test_only_missing_replications_run(expected, tmp_path):
    run(tasks.draw, 4, folder=tmp_path, settings={"a": (1, 2), "b": float("nan")}, jobs=1)
    (tmp_path / "replications/0001.json").unlink()
    ran = []
    settings = {"a": [1, 2], "b": float("nan")}
    assert run(lambda i: ran.append(i) or tasks.draw(i), 6, folder=tmp_path, settings=settings, jobs=1) == expected[:6]
    assert ran == [1, 4, 5]
    assert "numpy" in json.loads((tmp_path / "settings.json").read_text())["versions"]


def test_the_stored_format_still_opens(tmp_path):
    folder = shutil.copytree(FIXTURES / "replications_v1", tmp_path / "run")
    assert run(tasks.refuse, 1, folder=folder, settings={"seed": 0}) == [{"mean_lines": 12.5}]


def test_other_settings_and_other_files_are_refused_untouched(tmp_path):
    run(tasks.draw, 1, folder=tmp_path / "ours", settings={"seed": 0, "rules": {"width": 10, "height": 10}})
    (tmp_path / "curve.csv").write_text("theirs")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"other settings \(rules.width was 10, now 6\)"):
        run(tasks.draw, 1, folder=tmp_path / "ours", settings={"seed": 0, "rules": {"width": 6, "height": 10}})
    with pytest.raises(ValueError, match=r"other files, such as curve\.csv"):
        run(tasks.draw, 1, folder=tmp_path)
    with pytest.raises(OSError, match="is a file"):
        run(tasks.draw, 1, folder=tmp_path / "curve.csv")
    assert contents(tmp_path) == before


def test_a_replication_may_be_larger_than_other_files(tmp_path, monkeypatch):
    monkeypatch.setattr(storage.read_json, "__defaults__", (1, 2000))
    monkeypatch.setitem(storage.write_json.__kwdefaults__, "limit", 2000)
    large = run(lambda index: {"table": list(range(5000))}, 1, folder=tmp_path)
    assert run(tasks.refuse, 1, folder=tmp_path) == large


def test_a_record_cannot_name_a_file_outside_its_folder(tmp_path):
    run(tasks.draw, 1, folder=tmp_path / "run")
    (tmp_path / "thesis.md").touch()
    record = tmp_path / "run" / "settings.json"
    record.write_text(record.read_text().replace("replications/0000.json", "../thesis.md"))
    with pytest.raises(ValueError, match="outside the folder"):
        run(tasks.draw, 1, folder=tmp_path / "run", fresh=True)
    assert (tmp_path / "thesis.md").exists()


def test_a_full_disk_loses_nothing_that_had_finished(expected, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(index):
        if index == 2:
            monkeypatch.setattr(os, "fsync", no_space)
        return tasks.draw(index)

    with pytest.raises(OSError, match=r"0002\.json: No space"):
        run(fill_the_disk, 4, folder=tmp_path, jobs=1)
    assert sorted(os.listdir(tmp_path / "replications")) == ["0000.json", "0001.json"]  # noqa: PTH208
    assert run(tasks.refuse, 2, folder=tmp_path) == expected[:2]


def test_the_folder_can_be_held_around_a_run(expected, tmp_path):
    with results_folder(tmp_path, {}):
        assert run(tasks.draw, 1, folder=tmp_path) == expected[:1]
        with process(tasks.__file__, tmp_path, tmp_path, stderr=subprocess.PIPE, text=True) as second:
            assert second.stderr.read().startswith("error: another command is writing")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_resumes(expected, tmp_path, stop):
    folder, notes = tmp_path / "run", tmp_path / "notes"
    notes.mkdir()
    with process(tasks.__file__, folder, notes, stderr=subprocess.PIPE, text=True) as command:
        wait_for(lambda: len(contents(notes)) == 2 and len(list(folder.glob("replications/*.json"))) == 2)
        (os.killpg if stop == signal.SIGINT else os.kill)(command.pid, stop)
        assert command.wait(60) == (130 if stop == signal.SIGINT else -stop)
        wait_for(lambda: not any(is_running(note.name) for note in notes.iterdir()))
        if stop == signal.SIGINT:
            assert "Traceback" not in command.stderr.read()
    assert run(lambda i: tasks.draw(i) if i >= 2 else {}, 5, folder=folder, jobs=1) == expected[:5]


@pytest.mark.parametrize(("options", "message"), [({"count": 0}, "replications"), ({"count": 1, "jobs": 0}, "jobs")])
def test_counts_are_checked(options, message):
    with pytest.raises(ValueError, match=message):
        run(tasks.draw, **options)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("regression.replications.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="cannot reach a Dask scheduler"):
            run(tasks.draw, 2, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_a_dask_cluster_gives_the_local_results(expected, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    announcement, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with process("-m", "dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", announcement, **quiet) as head:
        wait_for(lambda: announcement.exists() and announcement.read_text().endswith("}"))
        address = json.loads(announcement.read_text())["address"]
        with pytest.raises(OSError, match="has no workers"):
            run(tasks.draw, 2, scheduler=address)

        worker = ("-m", "dask", "worker", address, *loopback, "--nthreads", 1, "--no-nanny")
        with process(*worker, **quiet), process(*worker, **quiet), distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=90)
            with pytest.raises(ValueError, match="no such board"):
                run(tasks.refuse, 2, scheduler=address)
            dying = partial(tasks.draw_or_die_once, tmp_path / "died")
            assert run(dying, 8, folder=tmp_path / "run", scheduler=address) == expected
            assert len(client.nthreads()) == 1
            assert run(tasks.refuse, 8, folder=tmp_path / "run") == expected

            with process(*worker, **quiet):
                client.wait_for_workers(2, timeout=90)
                with pytest.raises(OSError, match="Dask cluster failed: KilledWorker"):
                    run(tasks.die, 1, scheduler=address)

        pid = head.pid
        two_threads = ("-m", "dask", "worker", address, *loopback, "--nthreads", 2, "--no-nanny")
        with process(*two_threads, **quiet), distributed.Client(address) as client:
            client.wait_for_workers(1, timeout=90)
            assert run(tasks.draw_globally, 4, scheduler=address) == run(tasks.draw_globally, 4, jobs=1)
            played = [evaluate(load_policy("bcts"), 9, max_pieces=900, scheduler=where) for where in (address, None)]
            assert played[0].summary() | {"seconds": 0} == played[1].summary() | {"seconds": 0}

            tiny = {"rules": Rules(4, 4), "danger": "height"}
            found = [estimate(load_policy("bcts"), scheduler=where, jobs=1, **tiny) for where in (address, None)]
            assert found[0].summary() | {"seconds": 0} == found[1].summary() | {"seconds": 0}

            (tmp_path / "here").mkdir()
            monkeypatch.syspath_prepend(tmp_path / "here")
            # A user's module travels with the job, unless it holds something that cannot.
            for name, held in (("only_here", "7"), ("locked", "__import__('threading').Lock()")):
                (tmp_path / "here" / f"{name}.py").write_text(f"HELD = {held}\ndef task(index): return {{'a': HELD}}")
            assert run(importlib.import_module("only_here").task, 1, scheduler=address) == [{"a": 7}]
            with pytest.raises(OSError, match=r"cannot load the work .*locked.* install"):
                run(importlib.import_module("locked").task, 1, scheduler=address)

            with pytest.raises(OSError, match="Dask cluster failed"):
                run(lambda index: os.kill(pid, signal.SIGKILL) or time.sleep(60), 1, scheduler=address)
