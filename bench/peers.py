"""Access to the peers that a plain import does not reach."""

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from measure import SelfTimed
from numpy.typing import ArrayLike


@functools.cache
def fancyimpute() -> ModuleType:
    """fancyimpute, adapted to the scikit-learn in which `force_all_finite` has a new name."""
    import fancyimpute
    from sklearn.utils import check_array

    def adapted(array: ArrayLike, force_all_finite: bool = True) -> Any:
        return check_array(array, ensure_all_finite=force_all_finite)

    for module in (fancyimpute.solver, fancyimpute.soft_impute, fancyimpute.iterative_svd):
        module.check_array = adapted
    return fancyimpute


def run_r(
    package: str, timed: str, outputs: Sequence[str], *, setup: str = "", **inputs: ArrayLike
) -> SelfTimed:
    """Runs R code with `package` loaded, and times the `timed` part alone.

    `inputs` become R variables (doubles: scalars, vectors or matrices), and `setup` runs first.
    The result is a list with the value of each R expression in `outputs`.
    """
    if shutil.which("Rscript") is None:
        raise ImportError("no Rscript on the PATH")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, value in inputs.items():
            _write_array(folder / f"{name}.in", np.asarray(value))
        (folder / "setup.R").write_text(setup)
        (folder / "timed.R").write_text(timed)
        command = ["Rscript", Path(__file__).with_name("peer.R").resolve(), package, *outputs]
        process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if process.returncode == _R_PACKAGE_MISSING:
            raise ImportError(f"no R package {package}")
        if process.returncode:
            raise RuntimeError(process.stderr)
        results = [_read_array(folder / f"{i + 1}.out") for i in range(len(outputs))]
        return SelfTimed(results, *_read_array(folder / "cost.out"))


_R_PACKAGE_MISSING = 3


# An array travels as doubles: its number of dimensions, its shape, then its cells by column.
def _write_array(path: Path, array: np.ndarray) -> None:
    np.concatenate([[array.ndim], array.shape, array.ravel("F")], dtype=float).tofile(path)


def _read_array(path: Path) -> np.ndarray:
    numbers = np.fromfile(path)
    start = 1 + int(numbers[0])
    return numbers[start:].reshape(numbers[1:start].astype(int), order="F")
