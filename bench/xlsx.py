"""Writing and reading workbooks of 560,000 cells, beside another build of malocate."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import format_seconds, parse_options, print_header, print_row
from malocate.files import read_table
from malocate.files.matrices import Cells, Matrix, write_long, write_wide
from measure import measure


def time_jobs(folder: Path, cpu_time: bool) -> dict[str, float]:
    """One turn of the build that this process imports."""
    rng = np.random.default_rng(0)
    rows, cols = [f"line {k}" for k in range(800)], [f"site {k}" for k in range(700)]
    matrix = Matrix(rng.normal(size=(800, 700)).round(6), rows, cols)
    at = np.divmod(rng.permutation(matrix.values.size)[:140_000], 700)
    cells = Cells(*at, rows, cols, {"value": matrix.values[at]})

    # The libraries are imported before any clock starts.
    write_wide(folder / "small.xlsx", {"a": Matrix(matrix.values[:3, :3], rows[:3], cols[:3])})
    read_table(folder / "small.xlsx")

    wide, long = folder / "wide.xlsx", folder / "long.xlsx"
    jobs = {
        "write 800×700": partial(write_wide, wide, {"yield": matrix}),
        "read 800×700": partial(read_table, wide),
        "write 140,000×4": partial(write_long, long, [("yield", cells)]),
        "read 140,000×4": partial(read_table, long),
    }
    return {name: measure(job, cpu_time=cpu_time).seconds for name, job in jobs.items()}


def turn(build: Path | None, cpu_time: bool) -> dict[str, float]:
    command = [sys.executable, __file__, "--turn", *["--cpu-time"] * cpu_time]
    environment = os.environ | ({"PYTHONPATH": str(build)} if build else {})
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--released", type=Path, required=True, help="the other build's folder")
    options = parse_options(__doc__, parser)
    builds = options.released, None
    turns = [[turn(build, options.cpu_time) for build in builds] for _ in range(options.rounds)]
    print_header("Workbooks", "job", "released", "now", "speed-up")
    for job in turns[0][0]:
        before, now = (statistics.median(pair[k][job] for pair in turns) for k in (0, 1))
        print_row(job, format_seconds(before), format_seconds(now), f"{before / now:.1f}×")


if __name__ == "__main__":
    if "--turn" in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(time_jobs(Path(scratch), "--cpu-time" in sys.argv)))
    else:
        main()
