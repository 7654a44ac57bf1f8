"""Times the public functions and the commands on tiny, usual and ten-times-usual inputs.

There are no peers here. The aim is to expose a high fixed cost, or a time that grows faster than
the input. Commands run in a new process, so their times include start-up.
"""

import argparse
import io
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import malocate as ma
import numpy as np
import pandas as pd
import scipy.sparse
from harness import format_seconds, parse_options, print_header, print_row
from malocate import simulation
from malocate import sklearn as estimators
from measure import measure
from scipy.sparse.linalg import aslinearoperator

SHAPES = {"tiny": (13, 11), "usual": (330, 170), "ten times": (1040, 540)}
RANK, NOISE, SHARE_SEEN = 4, 0.3, 0.3
SECONDS_PER_CELL = 0.3

type Call = Callable[[], object]
#: Prepares a call, outside the timing.
type Job = Callable[[Inputs], Call]


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


command = partial(python, "-m", "malocate")


class Inputs:
    """A noisy low-rank matrix in every form that a job needs, each made when first asked for."""

    def __init__(self, shape: tuple[int, int], folder: Path) -> None:
        rng = np.random.default_rng(1)
        self.shape, self.folder = shape, folder
        self.full = simulation.low_rank_matrix(shape, RANK, random_state=rng)
        self.full += NOISE * rng.normal(size=shape)
        self.table = np.where(rng.random(shape) < SHARE_SEEN, self.full, np.nan)
        self.size = int(SHARE_SEEN * self.full.size)
        self.cells = tuple(rng.integers(shape, size=(self.size, 2)).T.copy())
        self.values = self.full[self.cells] + NOISE * rng.normal(size=self.size)
        self.data = ma.Observations(*self.cells, self.values, shape)
        self.sparse = scipy.sparse.csr_array((self.values, self.cells), shape)
        self.training, self.held_out = self.data[self.size // 5 :], self.data[: self.size // 5]
        reach = np.abs(self.full).max() + 8 * NOISE
        self.value_range = -reach, reach
        self.features = self.full[:, :5] + rng.normal(size=(shape[0], 5))
        # Real tables have no clear rank and uneven noise, which takes `complete` longer.
        self.uneven = self.table + rng.lognormal(-1, 0.5, (shape[0], 1)) * rng.normal(size=shape)
        self.smooth = self.table + rng.normal(size=shape).cumsum(0).cumsum(1) / 10
        self._numbers = itertools.count()

    def new(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def sample(self, _: str, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        noise = np.random.default_rng(len(rows)).normal(size=len(rows))
        return self.full[rows, cols] + NOISE * noise

    def markets(self, shared: bool = False, **options: Any) -> list[ma.Market]:
        shape = (self.shape[0], ma.Axis(self.shape[1])) if shared else self.shape
        return [ma.Market(name, shape, value_range=self.value_range, **options) for name in "abc"]

    def allocation(self, markets: list[ma.Market] | None = None, **options: Any) -> Call:
        problem = markets or self.markets(), self.sample, max(3 * self.size, 1000)
        return partial(ma.allocate, *problem, random_state=0, **options)

    def answered_study(self) -> ma.Study:
        study = ma.Study.create(self.new(".study"), self.markets(), 100 * self.size)
        for request in study.ask(2 * self.size):
            study.tell(request.id, self.sample(request.market, request.rows, request.cols))
        return study

    @cached_property
    def study(self) -> ma.Study:
        study = self.answered_study()
        study.result()
        return study

    @cached_property
    def fit(self) -> ma.Completion:
        return ma.complete(self.training, random_state=0)

    @cached_property
    def saved_fit(self) -> Path:
        self.fit.save(path := self.new(".npz"))
        return path

    @cached_property
    def result(self) -> ma.MarketResult:
        return self.study.result()["a"]

    @cached_property
    def long_file(self) -> Path:
        columns = {"row": self.cells[0] + 1, "col": self.cells[1] + 1, "value": self.values}
        pd.DataFrame(columns).to_csv(path := self.new(".csv"), index=False)
        return path

    @cached_property
    def full_file(self) -> Path:
        np.savetxt(path := self.new(".csv"), self.full, "%.4f", ",")
        return path

    @cached_property
    def workbook(self) -> Path:
        command("complete", self.long_file, "-o", path := self.new(".xlsx"))
        return path

    @cached_property
    def settings_file(self) -> Path:
        market = f'[[market]]\nname = "a"\nshape = {list(self.shape)}'
        (path := self.new(".toml")).write_text(f"budget = 1e9\n{market}")
        return path

    @cached_property
    def asked(self) -> tuple[bytes, Path]:
        """A study's file, and the answers that it waits for."""
        command("study", "init", study := self.new(".study"), self.settings_file)
        command("study", "ask", study, "-n", self.size, "-o", answers := self.new(".csv"))
        sheet = pd.read_csv(answers)
        sheet["value"] = self.full[sheet["row"] - 1, sheet["col"] - 1]
        sheet.to_csv(answers, index=False)
        return study.read_bytes(), answers

    @cached_property
    def told(self) -> bytes:
        state, answers = self.asked
        return self.on_copy(state, "tell", answers).read_bytes()

    def on_copy(self, state: bytes, action: str, *arguments: object, to: str = "") -> Path:
        (copy := self.new(".study")).write_bytes(state)
        command("study", action, copy, *arguments, *(["-o", self.new(to)] if to else []))
        return copy


def completing(table: Callable[[Inputs], Any], **options: Any) -> Job:
    return lambda x: partial(ma.complete, table(x), random_state=0, **options)


def completing_jointly(x: Inputs) -> Call:
    parts = np.array_split(x.uneven, 3)
    frames = {
        name: pd.DataFrame(part).add_prefix("item ")
        for name, part in zip("abc", parts, strict=True)
    }
    return partial(ma.complete_jointly, frames, random_state=0)


def correcting(x: Inputs) -> Call:
    study, values = x.answered_study(), itertools.count(step=1e-6)
    request = study.requests()[0]
    return lambda: study.correct(request.id, 0, next(values))


def imputer_jobs(name: str, *arguments: Any, **options: Any) -> dict[str, Job]:
    make = partial(getattr(estimators, name), *arguments, **options)
    return {
        f"{name}.fit_transform": lambda x: partial(make().fit_transform, x.table),
        f"{name}.transform": lambda x: partial(make().fit(x.table).transform, x.table),
    }


FUNCTIONS: dict[str, Job] = {
    "Observations": lambda x: partial(ma.Observations, *x.cells, x.values, x.shape),
    "Axis, five features": lambda x: partial(ma.Axis, x.shape[0], x.features),
    "double_samples": lambda x: partial(ma.double_samples, x.data),
    "randomized_svd, dense": lambda x: partial(ma.randomized_svd, x.full, RANK),
    "randomized_svd, sparse": lambda x: partial(ma.randomized_svd, x.sparse, RANK),
    "randomized_svd, operator": lambda x: partial(
        ma.randomized_svd, aslinearoperator(x.sparse), RANK
    ),
    "sqrt_lasso": lambda x: partial(ma.sqrt_lasso, x.data),
    "sqrt_lasso, active max_abs": lambda x: partial(
        ma.sqrt_lasso, x.data, max_abs=2 * x.full.std()
    ),
    "complete": completing(lambda x: x.data),
    "complete, from a frame": completing(lambda x: pd.DataFrame(x.table)),
    "complete, sqrt_lasso": completing(lambda x: x.data, method="sqrt_lasso"),
    "complete, uneven noise": completing(lambda x: x.uneven),
    "complete, uneven noise, fast": completing(lambda x: x.uneven, method="fast"),
    "complete, positive": completing(lambda x: np.exp(x.table)),
    "complete, counts": completing(lambda x: np.floor(np.exp(1 + x.table / 2))),
    "complete, binary": completing(lambda x: np.heaviside(x.table, 0)),
    "complete, ordinal": completing(lambda x: np.clip(np.round(x.table + 3), 1, 5)),
    "complete, smooth": completing(lambda x: x.smooth),
    "complete, with features": lambda x: partial(
        ma.complete, x.uneven, rows=ma.Axis(x.shape[0], x.features), random_state=0
    ),
    "complete_jointly, in three parts": completing_jointly,
    "predict": lambda x: partial(x.fit.predict, *x.cells),
    "interval": lambda x: partial(x.fit.interval, *x.cells),
    "to_dense": lambda x: x.fit.to_dense,
    "to_frame": lambda x: x.fit.to_frame,
    "row_means": lambda x: x.fit.row_means,
    "col_means": lambda x: x.fit.col_means,
    "impute, five tables": lambda x: partial(x.fit.impute, x.training, 5),
    "fold_in": lambda x: partial(x.fit.fold_in, x.table),
    "save": lambda x: lambda fit=x.fit: fit.save(io.BytesIO()),
    "load": lambda x: partial(ma.Completion.load, x.saved_fit),
    "estimate_error": lambda x: partial(
        ma.estimate_error, x.fit, x.held_out, x.training, x.value_range
    ),
    "allocate": lambda x: x.allocation(),
    "allocate, equal": lambda x: x.allocation(strategy="equal"),
    "allocate, paper": lambda x: x.allocation(strategy="paper"),
    "allocate, shared columns": lambda x: x.allocation(x.markets(shared=True)),
    "allocate, one visit to a row": lambda x: x.allocation(
        x.markets(row_limit=x.shape[1] // 2, one_visit=True)
    ),
    "allocate, row_means": lambda x: x.allocation(goal="row_means"),
    "allocate, col_means": lambda x: x.allocation(goal="col_means"),
    "allocate, best_rows": lambda x: x.allocation(goal="best_rows", top=3),
    "MarketResult.row_means": lambda x: x.result.row_means,
    "MarketResult.col_means": lambda x: x.result.col_means,
    "MarketResult.ranking": lambda x: partial(x.result.ranking, top=3),
    "Study: create, ask, tell": lambda x: lambda: x.answered_study().close(),
    "Study.open": lambda x: lambda path=x.study.path: ma.Study.open(path).close(),
    "Study.status": lambda x: x.study.status,
    "Study.result": lambda x: x.study.result,
    "Study.suspects": lambda x: x.study.suspects,
    "Study.correct": correcting,
    "Study.add_rows": lambda x: partial(x.answered_study().add_rows, "a", 1),
    "TruncatedSVD": lambda x: partial(estimators.TruncatedSVD(RANK).fit_transform, x.full),
    **imputer_jobs("LowRankImputer"),
    **imputer_jobs("SoftImpute", verbose=False),
    **imputer_jobs("IterativeSVD", RANK, verbose=False),
}


def complete_command(source: str, to: str, *options: object) -> Job:
    return lambda x: partial(command, "complete", getattr(x, source), "-o", x.new(to), *options)


def replay_command(*options: object) -> Job:
    return lambda x: partial(command, "replay", x.full_file, "--budget", max(x.size, 140), *options)


def study_command(*arguments: object, to: str = "") -> Job:
    return lambda x: partial(x.on_copy, x.told, *arguments, to=to)


COMMANDS: dict[str, Job] = {
    "complete, to .csv": complete_command("long_file", ".csv"),
    "complete, to .xlsx": complete_command("long_file", ".xlsx"),
    "complete, from .xlsx": complete_command("workbook", ".csv"),
    "complete --row-means": complete_command("long_file", ".csv", "--row-means"),
    "complete --impute 5": complete_command("long_file", ".csv", "--impute", 5),
    "replay": replay_command(),
    "replay --goal best_rows": replay_command("--goal", "best_rows", "--top", 3),
    "study init": lambda x: (
        lambda path=x.settings_file: command("study", "init", x.new(".study"), path)
    ),
    "study tell": lambda x: partial(x.on_copy, x.asked[0], "tell", x.asked[1]),
    "study ask": lambda x: partial(x.on_copy, x.told, "ask", "-n", x.size, to=".csv"),
    "study status": study_command("status"),
    "study suspects": study_command("suspects"),
    "study correct": study_command("correct", 1, 1, 0),
    "study add-rows": study_command("add-rows", "--label", "late"),
    "study export": study_command("export", to=".csv"),
    "study export --ranking": study_command("export", "--ranking", to=".csv"),
    "study export --impute 5": study_command("export", "--impute", 5, to=".csv"),
    "study report": study_command("report", to=".html"),
}

START_UP: dict[str, Call] = {
    f'python -c "{statement}"': partial(python, "-c", statement)
    for statement in ("pass", "import numpy", "import malocate", "import malocate.sklearn")
} | {
    f"malocate {arguments}": partial(command, *arguments.split())
    for arguments in ("--help", "info", "demo --experiment 1 --budget 20000")
}


def median_time(call: Call, rounds: int, cpu_time: bool = False) -> str:
    times = [measure(call, cpu_time=cpu_time).seconds]
    while len(times) < rounds and sum(times) < SECONDS_PER_CELL:
        repeats = 1 + int(0.01 / min(times))
        times.append(measure(call, repeats, cpu_time=cpu_time).seconds)
    return format_seconds(statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="leave out the largest size")
    options = parse_options(__doc__, parser)
    if options.cpu_time:
        os.environ["OMP_NUM_THREADS"] = "1"
    shapes = list(SHAPES.items())[: 2 if options.quick else None]
    timed = partial(median_time, rounds=options.rounds, cpu_time=options.cpu_time)

    print_header("Start-up", "job", "time")
    for name, call in START_UP.items():
        if options.only in f"Start-up: {name}":
            print_row(name, timed(call))
    with tempfile.TemporaryDirectory() as folder:
        sizes = [Inputs(shape, Path(tempfile.mkdtemp(dir=folder))) for _, shape in shapes]
        for title, jobs in ("Functions", FUNCTIONS), ("Commands", COMMANDS):
            print_header(title, "job", *(f"{name}, {rows}×{cols}" for name, (rows, cols) in shapes))
            for name, job in jobs.items():
                if options.only in f"{title}: {name}":
                    print_row(name, *(timed(job(inputs)) for inputs in sizes))


if __name__ == "__main__":
    main()
