import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import malocate as ma
import numpy as np
import pytest

TRUTH = {
    str(rank): np.random.default_rng(rank).normal(size=(24, rank))
    @ np.cos(np.outer(range(rank), range(20)))
    for rank in (1, 2, 4)
}
MARKETS = [ma.Market(name, truth.shape) for name, truth in TRUTH.items()]


def run(executor, method="auto"):
    rng = np.random.default_rng(0)

    def sample(name, rows, cols):
        return TRUTH[name][rows, cols] + rng.normal(0, 0.1, len(rows))

    result = ma.allocate(MARKETS, sample, 900, method=method, executor=executor, random_state=0)
    return result.history, [(x.error, x.completion.to_dense().tobytes()) for x in result.values()]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
    ids=["threads", "processes"],
)
def test_standard_executors_give_the_same_result(pool):
    with pool(2) as executor:
        assert run(executor) == run(None)


def test_dask_gives_the_same_result(client):
    assert run(client) == run(None)


def test_observations_go_to_dask_once(client, monkeypatch):
    sent, submit = [], client.submit

    def weighed(function, *arguments, **options):
        sent.extend(len(x) for x in arguments if isinstance(x, bytes))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", weighed)
    market, cells = ma.Market("a", (300, 300)), 30_000
    result = ma.allocate(
        [market], lambda _, i, j: np.sin(i * j), cells, method="fast", executor=client
    )
    assert len(result.history) > 6
    assert 33 * cells < sum(sent) < 40 * cells  # a record has 33 bytes for each cell


def test_a_study_refits_on_dask(client, tmp_path):
    results = []
    for name, executor in [("here", None), ("there", client)]:
        study = ma.Study.create(tmp_path / name, MARKETS, 600, executor=executor, random_state=0)
        while requests := study.ask(250):
            study.tell_all({r.id: TRUTH[r.market][r.rows, r.cols] for r in requests})
        results.append(study.result().history)
    assert results[0] == results[1]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_dask_survives_a_worker_killed_during_a_fit(client, tmp_path):
    here, victim = os.getpid(), tmp_path / "victim"

    def method(data):
        if os.getpid() != here and len(data) > 100 and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return ma.complete(data, "fast", random_state=0)

    assert run(client, method) == run(None, method)
    assert int(victim.read_text()) not in client.run(os.getpid).values()
