"""`complete` of another build of malocate, which runs this file in a process of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

import malocate as ma
import numpy as np
from measure import Run, SelfTimed, measure


class Released:
    """The build whose `malocate` package is in `folder`, as `pip install --target` leaves it."""

    def __init__(self, folder: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(folder)},
        )
        found = pickle.load(self.process.stdout)
        if not found.is_relative_to(folder.resolve()):
            self.__exit__()
            raise ImportError(f"{folder} holds no malocate that comes before {found}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def predict(self, data: ma.Observations, *arguments: Any, **options: Any) -> SelfTimed:
        """As `predict` below."""
        parts = data.rows, data.cols, data.values, data.shape
        pickle.dump((parts, arguments, options), self.process.stdin)
        self.process.stdin.flush()
        return SelfTimed(*pickle.load(self.process.stdout))

    def fill(self, table: np.ndarray, **options: Any) -> np.ndarray:
        seen = np.nonzero(~np.isnan(table))
        data = ma.Observations(*seen, table[seen], table.shape)
        return self.predict(data, np.indices(table.shape), **options).result


def predict(data: ma.Observations, cells: Any, cpu_time: bool = False, **options: Any) -> Run:
    """The estimates of `cells`, a pair of rows and columns, and the cost of fit and prediction."""
    return measure(lambda: ma.complete(data, **options).predict(*cells), cpu_time=cpu_time)


def _serve() -> None:
    answer: Any = Path(ma.__file__).resolve()
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        if not sys.stdin.buffer.peek(1):
            return
        parts, arguments, options = pickle.load(sys.stdin.buffer)
        run = predict(ma.Observations(*parts), *arguments, **options)
        answer = run.result, run.seconds, run.peak_bytes


if __name__ == "__main__":
    _serve()
