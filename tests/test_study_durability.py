"""Crashes, full disks and rivals. Children are forked, which makes hundreds of them cheap."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import malocate as ma
import numpy as np
import pytest

resource = pytest.importorskip("resource", reason="needs fork and resource limits")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
SHAPE = (30, 30)


def create(path, **options):
    return ma.Study.create(path, [ma.Market("m", SHAPE)], 10**6, random_state=0, **options)


def only(request, item):
    """One answer, whose value says which it is."""
    return np.where(np.arange(len(request)) == item, item, np.nan)


def stored(path):
    records = ma.Study.open(path).snapshot().ledgers["m"].records.values()
    values = np.concatenate([record.values for record in records])
    return sorted(values[~np.isnan(values)])


def in_child(function, *arguments):
    child = FORK.Process(target=function, args=arguments)
    child.start()
    return child


def test_sigkill_loses_no_acknowledged_answer_and_counts_none_twice(tmp_path):
    path = create(tmp_path / "s").path
    (request,) = ma.Study.open(path).ask(20_000)

    def work(start, pipe):
        study = ma.Study.open(path)
        for item in range(start, len(request)):
            os.write(pipe, b".")  # ready, or the last answer is acknowledged
            if item % 4:
                study.tell(request.id, only(request, item))
            else:
                study.add("m", ma.Observations([0], [0], [item], SHAPE))
        signal.pause()

    count = mid_transaction = 0
    for delay in np.random.default_rng(0).uniform(0, 0.008, 200):
        reading, writing = os.pipe()
        child = in_child(work, count, writing)
        os.close(writing)
        with open(reading, "rb") as pipe:
            pipe.read(1)
            time.sleep(delay)
            child.kill()
            child.join()
            acknowledged = count + len(pipe.read())
        assert child.exitcode == -signal.SIGKILL
        mid_transaction += (tmp_path / "s-journal").exists()
        answers = stored(path)
        count = len(answers)
        assert answers == list(range(count))
        assert count in (acknowledged, acknowledged + 1)
    assert mid_transaction > 0


@pytest.mark.parametrize("room", [0, 5_000, 40_000, 70_000])
def test_a_full_disk_refuses_the_call_and_loses_nothing(tmp_path, room):
    study = create(tmp_path / "s")
    (request,) = study.ask(1000)
    study.tell(request.id, only(request, 0))

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(OSError, match="disk"):
            study.add("m", ma.Observations([0] * 9000, [0] * 9000, [1.0] * 9000, SHAPE))

    (child := in_child(work)).join()
    assert child.exitcode == 0
    study.tell(request.id, only(request, 1))
    assert stored(study.path) == [0, 1]


def test_processes_tell_and_ask_at_once(tmp_path):
    study = create(tmp_path / "s", method="fast")
    (request,) = study.ask(60)
    barrier = FORK.Barrier(2)

    def work(first):
        barrier.wait()
        for item in range(first, len(request), 2):
            study.tell(request.id, only(request, item))
            if item % 10 == first:
                study.ask(5)

    for child in [in_child(work, 0), in_child(work, 1)]:
        child.join()
        assert child.exitcode == 0
    assert stored(study.path) == list(range(60))
    assert study.spent == sum(map(len, study.pending())) + 60 == 120


@pytest.mark.parametrize(
    "call", [lambda study: study.ask(10), ma.Study.result], ids=["ask", "result"]
)
def test_a_long_refit_does_not_lock_a_tell_out(tmp_path, call):
    fitting, told = threading.Event(), threading.Event()
    fits = []

    def slow(data):
        fitting.set()
        fits.append(told.wait(30))
        return np.zeros(data.shape)

    study = create(tmp_path / "s", method=slow)
    (first,), (second,) = study.ask(100), study.ask(100)
    study.tell(first.id, np.ones(100))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call, study)
        assert fitting.wait(30)
        ma.Study.open(study.path).tell(second.id, np.ones(100))
        told.set()
        running.result()
    assert fits == [True]
    assert len(stored(study.path)) == 200
