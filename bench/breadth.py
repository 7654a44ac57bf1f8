"""Times the public functions and the commands on tiny, usual and ten-times-usual inputs.

There are no peers here. The aim is to expose a high fixed cost, or a time that grows faster than
the input. Commands run in a new process, so their times include start-up.
"""

import io
import itertools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd
import scipy.sparse
from harness import format_seconds, parse_options, print_header, print_row
from malocate import simulation
from malocate import sklearn as estimators
from measure import measure

SHAPES = {"tiny": (13, 11), "usual": (330, 170), "ten times": (1040, 540)}
RANK, NOISE, SHARE_SEEN = 4, 0.3, 0.3
SECONDS_PER_CELL = 0.3

Job = tuple[str, Callable[[], object]]


class Inputs:
    """A noisy low-rank matrix in every form that a job needs."""

    def __init__(self, shape: tuple[int, int], folder: Path) -> None:
        rng = np.random.default_rng(1)
        self.shape, self.folder = shape, folder
        self.full = simulation.low_rank_matrix(shape, RANK, random_state=rng)
        self.full += NOISE * rng.normal(size=shape)
        self.table = np.where(rng.random(shape) < SHARE_SEEN, self.full, np.nan)
        self.size = int(SHARE_SEEN * self.full.size)
        self.rows, self.cols = rng.integers(shape, size=(self.size, 2)).T.copy()
        self.values = self.full[self.rows, self.cols] + NOISE * rng.normal(size=self.size)
        self.data = ma.Observations(self.rows, self.cols, self.values, shape)
        reach = np.abs(self.full).max() + 8 * NOISE
        self.value_range = -reach, reach
        self.markets = [ma.Market(name, shape, value_range=self.value_range) for name in "abc"]
        self._numbers = itertools.count()

    def sample(self, _: str, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return self.full[rows, cols] + NOISE * np.random.default_rng(0).normal(size=len(rows))

    def new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def answered_study(self) -> ma.Study:
        study = ma.Study.create(self.new_path(".study"), self.markets, 100 * self.size)
        for request in study.ask(2 * self.size):
            study.tell(request.id, self.sample(request.market, request.rows, request.cols))
        return study


def function_jobs(inputs: Inputs) -> Iterator[Job]:
    data, table, cells = inputs.data, inputs.table, (inputs.rows, inputs.cols)
    sparse, frame = scipy.sparse.csr_array((inputs.values, cells)), pd.DataFrame(table)
    yield "Observations", partial(ma.Observations, *cells, inputs.values, inputs.shape)
    yield "double_samples", partial(ma.double_samples, data)
    yield "randomized_svd, dense", partial(ma.randomized_svd, inputs.full, RANK)
    yield "randomized_svd, sparse", partial(ma.randomized_svd, sparse, RANK)
    yield "sqrt_lasso", partial(ma.sqrt_lasso, data)
    yield "sqrt_lasso, active max_abs", partial(ma.sqrt_lasso, data, max_abs=2 * inputs.full.std())
    for method in ("auto", "fast", "sqrt_lasso"):
        yield f"complete, {method}", partial(ma.complete, data, method)
    yield "complete, fast, from a frame", partial(ma.complete, frame, "fast")

    training, held_out = data[inputs.size // 5 :], data[: inputs.size // 5]
    fit, saved = ma.complete(training), inputs.new_path(".npz")
    fit.save(saved)
    yield "predict", partial(fit.predict, *cells)
    yield "interval", partial(fit.interval, *cells)
    yield "to_dense", fit.to_dense
    yield "to_frame", fit.to_frame
    yield "fold_in", partial(fit.fold_in, table)
    yield "save", lambda: fit.save(io.BytesIO())
    yield "load", partial(ma.Completion.load, saved)
    yield "estimate_error", partial(ma.estimate_error, fit, held_out, training, inputs.value_range)

    for strategy in ("adaptive", "equal", "paper"):
        problem = inputs.markets, inputs.sample, max(3 * inputs.size, 1000)
        yield f"allocate, {strategy}", partial(ma.allocate, *problem, strategy=strategy)
    study = inputs.answered_study()
    yield "Study: create, ask, tell", lambda: inputs.answered_study().close()
    yield "Study.open", lambda: ma.Study.open(study.path).close()
    yield "Study.status", study.status
    yield "Study.result", study.result

    yield "TruncatedSVD", partial(estimators.TruncatedSVD(RANK).fit_transform, inputs.full)
    for imputer in (
        estimators.LowRankImputer(),
        estimators.SoftImpute(verbose=False),
        estimators.IterativeSVD(RANK, verbose=False),
    ):
        name = type(imputer).__name__
        yield f"{name}.fit_transform", partial(imputer.fit_transform, table)
        yield f"{name}.transform", partial(imputer.fit(table).transform, table)


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


command = partial(python, "-m", "malocate")


def command_jobs(inputs: Inputs) -> Iterator[Job]:
    new = inputs.new_path
    long, full, settings, answers = new(".csv"), new(".csv"), new(".toml"), new(".csv")
    triplets = {"row": inputs.rows + 1, "col": inputs.cols + 1, "value": inputs.values}
    pd.DataFrame(triplets).to_csv(long, index=False)
    np.savetxt(full, inputs.full, "%.4f", ",")
    settings.write_text(f'budget = 1e9\n[[market]]\nname = "a"\nshape = {list(inputs.shape)}')
    for suffix in (".csv", ".xlsx"):
        yield f"complete to {suffix}", lambda to=suffix: command("complete", long, "-o", new(to))
    yield "replay", partial(command, "replay", full, "--budget", max(inputs.size, 140))
    yield "study init", lambda: command("study", "init", new(".study"), settings)

    command("study", "init", study := new(".study"), settings)
    command("study", "ask", study, "-n", inputs.size, "-o", answers)
    sheet, asked = pd.read_csv(answers), study.read_bytes()
    sheet["value"] = inputs.full[sheet["row"] - 1, sheet["col"] - 1]
    sheet.to_csv(answers, index=False)
    command("study", "tell", study, answers)
    told = study.read_bytes()

    def on_copy(state: bytes, action: str, *arguments: object) -> None:
        (copy := new(".study")).write_bytes(state)
        command("study", action, copy, *arguments)

    yield "study tell", partial(on_copy, asked, "tell", answers)
    yield "study ask", lambda: on_copy(told, "ask", "-n", inputs.size, "-o", new(".csv"))
    yield "study status", partial(on_copy, told, "status")
    yield "study export", lambda: on_copy(told, "export", "-o", new(".csv"))
    yield "study report", lambda: on_copy(told, "report", "-o", new(".html"))


def start_up_jobs() -> Iterator[Job]:
    for statement in ("pass", "import numpy", "import malocate", "import malocate.sklearn"):
        yield f'python -c "{statement}"', partial(python, "-c", statement)
    for arguments in ("--help", "info", "demo --experiment 1 --budget 20000"):
        yield f"malocate {arguments}", partial(command, *arguments.split())


def median_time(call: Callable[[], object], rounds: int, cpu_time: bool) -> str:
    times = [measure(call, cpu_time=cpu_time).seconds]
    while len(times) < rounds and sum(times) < SECONDS_PER_CELL:
        repeats = 1 + int(0.01 / min(times))
        times.append(measure(call, repeats, cpu_time=cpu_time).seconds)
    return format_seconds(statistics.median(times))


def main() -> None:
    options = parse_options(__doc__)

    def print_table(title: str, columns: dict[str, Iterator[Job]], cpu_time: bool = False) -> None:
        print_header(title, "job", *columns)
        for jobs in zip(*columns.values(), strict=True):
            if options.only in (name := jobs[0][0]):
                print_row(name, *(median_time(call, options.rounds, cpu_time) for _, call in jobs))

    with tempfile.TemporaryDirectory() as folder:
        sizes = {
            f"{name}, {shape[0]}×{shape[1]}": Inputs(shape, Path(tempfile.mkdtemp(dir=folder)))
            for name, shape in SHAPES.items()
        }
        print_table("Start-up", {"time": start_up_jobs()})
        functions = {name: function_jobs(inputs) for name, inputs in sizes.items()}
        print_table("Functions", functions, options.cpu_time)
        print_table("Commands", {name: command_jobs(inputs) for name, inputs in sizes.items()})


if __name__ == "__main__":
    main()
