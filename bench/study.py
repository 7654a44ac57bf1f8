"""Times a study that holds a million answers, from Python and from the command line."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import malocate as ma
import numpy as np
from harness import format_bytes, format_seconds, parse_options, print_header, print_row

ANSWERS = 1_000_000
#: Markets, their side, and the waves that gather the answers.
CASES = [(1, 2000, 1), (10, 600, 5), (1000, 60, 5)]


def build(path: Path, n_markets: int, side: int, waves: int) -> ma.Study:
    rng = np.random.default_rng(0)
    factors = {str(k): rng.normal(size=(2, side, 2)) for k in range(n_markets)}
    markets = [ma.Market(name, (side, side)) for name in factors]
    study = ma.Study.create(path, markets, 2 * ANSWERS, method="fast", random_state=0)

    def measure(request: ma.Request) -> np.ndarray:
        left, right = factors[request.market]
        exact = np.sum(left[request.rows] * right[request.cols], axis=1)
        return exact + rng.normal(0, 0.1, len(request))

    for _ in range(waves):
        study.tell_all({request.id: measure(request) for request in study.ask(ANSWERS // waves)})
    return study


def median_time(call: Callable[[int], object], rounds: int) -> str:
    seconds = []
    for turn in range(rounds):
        start = time.perf_counter()
        call(turn)
        seconds.append(time.perf_counter() - start)
    return format_seconds(statistics.median(seconds))


def command(*arguments: object) -> None:
    line = [sys.executable, "-m", "malocate", "study", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def time_case(folder: Path, case: tuple[int, int, int], rounds: int) -> None:
    path, sheet = folder / "big.study", folder / "answer.csv"
    study = build(path, *case)
    request = max(study.ask(2 * rounds * case[0]), key=len)
    study.status()

    def tell(turn: int) -> None:
        values = np.where(np.arange(len(request)) == turn, 0.0, np.nan)
        ma.Study.open(path).tell(request.id, values)

    def tell_sheet(turn: int) -> None:
        sheet.write_text(f"request,item,value\n{request.id},{rounds + turn + 1},0\n")
        command("tell", path, sheet)

    print_row(
        f"{case[0]:,} of {case[1]}×{case[1]}",
        f"{sum(status.answered for status in study.status()):,}",
        f"{request.id:,}",
        format_bytes(path.stat().st_size),
        median_time(lambda _: ma.Study.open(path).status(), rounds),
        median_time(lambda _: command("status", path), rounds),
        median_time(tell, rounds),
        median_time(tell_sheet, rounds),
    )


if __name__ == "__main__":
    options = parse_options(__doc__)
    sizes = "markets", "answers", "requests", "file"
    calls = "open + status()", "`study status`", "open + tell()", "`study tell`"
    print_header("A million answers, with no refit due", *sizes, *calls)
    for case in CASES:
        if options.only in f"{case[0]} markets":
            with tempfile.TemporaryDirectory() as folder:
                time_case(Path(folder), case, options.rounds)
