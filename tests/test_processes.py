"""Python threads, forked children, Ctrl-C, and requests past the size limits."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import malocate as ma
import numpy as np
import pytest
import scipy.sparse
from malocate._native import core
from malocate.cli import main
from malocate.sklearn import TruncatedSVD

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(700, 4)) @ RNG.normal(size=(4, 500)) + RNG.normal(size=(700, 500))
ROWS, COLS = RNG.integers(MATRIX.shape, size=(140_000, 2)).T
DATA = ma.Observations(ROWS, COLS, MATRIX[ROWS, COLS], MATRIX.shape)

# Each is large enough to start the core's own threads.
CALLS = {
    "randomized_svd": lambda: ma.randomized_svd(MATRIX, 20, random_state=0, n_threads=2),
    "sqrt_lasso": lambda: ma.sqrt_lasso(DATA, 0.001, tol=1e-2, n_threads=2).factors,
    "complete": lambda: ma.complete(DATA, "fast", n_threads=2).factors,
    "double_samples": lambda: ma.double_samples(DATA, n_threads=2).first,
}

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def call(name):
    return CALLS[name]()


@pytest.fixture(scope="module")
def expected():
    return [call(name) for name in CALLS]


def test_calls_from_several_python_threads_agree(expected):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(call, [*CALLS] * 3)), expected * 3)


@needs_linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_the_core_is_running_can_use_it(expected):
    running, forked = threading.Event(), threading.Event()

    def keep_busy():
        while not forked.is_set():
            call("double_samples")
            running.set()

    with ThreadPoolExecutor(1) as background:
        background.submit(keep_busy)
        try:
            assert running.wait(60)
            with multiprocessing.get_context("fork").Pool(1) as children:
                forked.set()
                np.testing.assert_equal(children.map_async(call, CALLS).get(120), expected)
        finally:
            forked.set()


# Seconds of work or more, but interrupted after a small part of it.
LONG_CALLS = {
    "randomized_svd": lambda noise: ma.randomized_svd(noise, 700, tol=1e-12),
    "sqrt_lasso": lambda noise: ma.sqrt_lasso(noise[:500], 1e-4, max_abs=0.5, tol=1e-12),
    "complete": lambda noise: ma.complete(noise[:, :60] @ noise[:60]),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_call_inside_the_core(name):
    noise = np.random.default_rng(0).normal(size=(2000, 1500))
    core_events, finished = [], threading.Event()

    def watch(frame, event, function):
        if getattr(function, "__module__", None) == core.__name__:
            core_events.append(event)

    def interrupt_only_the_core(_, frame):
        if core_events[-1:] == ["c_call"] and frame.f_code is not watch.__code__:
            raise KeyboardInterrupt

    def press_ctrl_c():
        while not finished.wait(0.01):
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, interrupt_only_the_core)
    keyboard = threading.Thread(target=press_ctrl_c)
    keyboard.start()
    sys.setprofile(watch)
    try:
        with pytest.raises(KeyboardInterrupt):
            LONG_CALLS[name](noise)
    finally:
        sys.setprofile(None)
        finished.set()
        keyboard.join()
        signal.signal(signal.SIGINT, handler)
    assert "c_exception" in core_events


@pytest.fixture
def memory_cap():
    """Allows one more gigabyte of address space, so that trying first gives a MemoryError."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def one_entry(shape):
    return scipy.sparse.coo_array(([1.0], ([shape[0] - 1], [0])), shape)


FAR = one_entry((10**12, 5))
TOO_LARGE = {
    "to_dense": lambda: ma.Completion(np.ones((10**6, 1)), np.ones((10**6, 1))).to_dense(),
    "complete, far index": lambda: ma.complete(FAR),
    "sqrt_lasso, far index": lambda: ma.sqrt_lasso(FAR),
    "randomized_svd, far index": lambda: ma.randomized_svd(FAR, 2),
    "randomized_svd, huge factors": lambda: ma.randomized_svd(one_entry((10**6, 10**6)), 10**5),
    "TruncatedSVD, far index": lambda: TruncatedSVD().fit(FAR),
    "allocate": lambda: ma.allocate([ma.Market("far", FAR.shape)], lambda *cells: cells[1], 100),
}


@needs_linux
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_request_past_the_limits_is_refused(name, memory_cap):
    with pytest.raises(ValueError, match="limit"):
        TOO_LARGE[name]()


@needs_linux
def test_a_file_with_a_far_index_is_refused(tmp_path, capsys, memory_cap):
    source = tmp_path / "far.mtx"
    source.write_text(
        f"%%MatrixMarket matrix coordinate real general\n{10**12} 5 1\n{10**12} 1 1\n"
    )
    assert main(["complete", str(source), "-o", str(tmp_path / "out.csv")]) != 0
    assert "limit" in capsys.readouterr().err


@needs_linux
def test_running_out_of_memory_in_the_core_is_a_memory_error(memory_cap):
    with pytest.raises(MemoryError):
        ma.randomized_svd(scipy.sparse.eye_array(10**6), 400)
