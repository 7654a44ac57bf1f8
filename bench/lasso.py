"""sqrt_lasso beside R's softImpute, fancyimpute and CVXPY.

The soft-impute peers are handed what they would otherwise have to search for: the equivalent
penalty λ·T·σ, the solution's rank, and the moment to stop. They are timed until their objective is
within the tolerance of the minimum; ours also has to prove that it is, except in its last row.
A peer "short of target" was cut off by a time limit, so its ratio is a lower bound.

C is the constant of the penalty, 0.5 by default. Without repeats, that default fits 200×200 and
1000×1000 at these sample sizes exactly, so σ = 0 and soft-impute has no equivalent: they use more.
"""

import argparse
import math
import time
from dataclasses import dataclass
from pathlib import Path

import datasets
import malocate as ma
import numpy as np
from harness import CORES, Comparison, Contender, parse_options
from malocate.model.lasso import default_penalty
from measure import SelfTimed
from peers import fancyimpute, run_r

#: Peers run in segments, each this share of the steps so far, and are scored between them.
#: One that arrives is timed again without the breaks.
SEGMENT = 0.1


def simulate(shape: tuple[int, int], count: int, repeats: bool = False) -> ma.Observations:
    """Cells of a matrix of rank 10 and variance 1, with noise of deviation 0.1."""
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(side, 10)) * 10**-0.25 for side in shape)
    rows, cols = np.divmod(rng.choice(math.prod(shape), count, replace=repeats), shape[1])
    values = ma.Completion(left, right).predict(rows, cols) + 0.1 * rng.normal(size=count)
    return ma.Observations(rows, cols, values, shape)


def centred_ratings(folder: Path) -> ma.Observations:
    data = datasets.movielens(folder)
    return ma.Observations(data.rows, data.cols, data.values - data.values.mean(), data.shape)


@dataclass
class Problem:
    """A square-root lasso, and contenders that each return the objective they reach."""

    data: ma.Observations
    constant: float
    tol: float
    time_limit: float

    def __post_init__(self) -> None:
        data = self.data
        self.penalty = 2 * self.constant * default_penalty(data.shape, len(data))
        best = ma.sqrt_lasso(data, self.penalty, tol=self.tol / 30)
        deviation = np.sqrt(np.mean((data.values - best.predict(data.rows, data.cols)) ** 2))
        self.minimum, self.goal = best.objective, best.objective * (1 + self.tol)
        self.shrinkage = self.penalty * len(data) * deviation
        self.rank = min(best.rank + 2, min(data.shape) - 1)

    def ours(self, threads: int, tol: float) -> float:
        return ma.sqrt_lasso(self.data, self.penalty, tol=tol, n_threads=threads).objective

    def objective(self, matrix: np.ndarray, nuclear_norm: float) -> float:
        residuals = self.data.values - matrix[self.data.rows, self.data.cols]
        return np.sqrt(np.mean(residuals**2)) + self.penalty * nuclear_norm

    def with_r(self, kind: str, dense: bool) -> SelfTimed:
        fill = "x <- matrix(NA_real_, shape[1], shape[2]); x[cbind(i, j)] <- y"
        run = run_r(
            "softImpute",
            setup=fill if dense else "x <- Incomplete(i, j, y)",
            timed=f"""
                set.seed(0)
                advance <- function(fit, steps, final) suppressWarnings(softImpute(
                    x, rank, shrinkage, "{kind}", 0, steps, warm.start = fit, final.svd = final))
                fit <- NULL; done <- 0; seconds <- 0; objective <- Inf
                while (objective > goal && seconds < limit) {{
                    steps <- max(4, ceiling({SEGMENT} * done)); done <- done + steps
                    start <- Sys.time()
                    fit <- advance(fit, steps, FALSE)
                    seconds <- seconds + as.double(Sys.time() - start, units = "secs")
                    scored <- advance(fit, 1, TRUE)
                    loss <- sqrt(mean((y - impute(scored, i, j))^2))
                    objective <- loss + penalty * sum(scored$d)
                }}
                if (objective <= goal) {{
                    start <- Sys.time()
                    advance(NULL, done, TRUE)
                    seconds <- min(seconds, as.double(Sys.time() - start, units = "secs"))
                }}""",
            outputs=["objective", "seconds"],
            i=self.data.rows + 1,
            j=self.data.cols + 1,
            y=self.data.values,
            shape=self.data.shape,
            rank=self.rank,
            shrinkage=self.shrinkage,
            penalty=self.penalty,
            goal=self.goal,
            limit=self.time_limit,
        )
        return SelfTimed(run.result[0].item(), run.result[1].item(), run.peak_bytes)

    def with_fancyimpute(self, max_rank: int | None) -> SelfTimed:
        zeros, missing = np.zeros(self.data.shape), np.ones(self.data.shape, bool)
        zeros[self.data.rows, self.data.cols] = self.data.values
        missing[self.data.rows, self.data.cols] = False

        def advance(filled: np.ndarray, steps: int) -> float:
            solver = fancyimpute().SoftImpute(self.shrinkage, 0, steps, max_rank, verbose=False)
            start = time.perf_counter()
            solver.solve(filled, missing)  # in place
            return time.perf_counter() - start

        filled, done, seconds = zeros.copy(), 0, 0.0
        while seconds < self.time_limit:
            steps = max(4, math.ceil(SEGMENT * done))
            done, seconds = done + steps, seconds + advance(filled, steps)
            U, s, Vt = np.linalg.svd(filled, full_matrices=False)
            s = (s - self.shrinkage).clip(0)
            if (objective := self.objective((U * s) @ Vt, s.sum())) <= self.goal:
                return SelfTimed(objective, min(seconds, advance(zeros, done)))
        return SelfTimed(objective, seconds)

    def with_scs(self) -> float:
        import cvxpy as cp

        matrix = cp.Variable(self.data.shape)
        residuals = self.data.values - matrix[self.data.rows, self.data.cols]
        goal = cp.norm(residuals) / math.sqrt(len(self.data)) + self.penalty * cp.normNuc(matrix)
        cp.Problem(cp.Minimize(goal)).solve(cp.SCS, eps=self.tol, time_limit_secs=self.time_limit)
        return self.objective(matrix.value, np.linalg.norm(matrix.value, "nuc"))

    def variants(self) -> list[Contender]:
        proved = [{"tol": self.tol}]
        reached = [{"tol": tol} for tol in (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, self.tol)]
        return [
            Contender("malocate", self.ours, proved),
            Contender("malocate", self.ours, proved, threads=[1]),
            Contender("malocate, stopped like the peers", self.ours, reached),
        ]

    def peers(self) -> dict[str, Contender]:
        # Small problems gain nothing from threads, and large ones are too slow to run twice.
        threads = [1] if math.prod(self.data.shape) < 10**5 else [CORES]
        runs = {
            "R softImpute, sparse ALS": lambda _: self.with_r("als", dense=False),
            "R softImpute, dense ALS": lambda _: self.with_r("als", dense=True),
            "R softImpute, dense SVD": lambda _: self.with_r("svd", dense=True),
            "fancyimpute": lambda _: self.with_fancyimpute(None),
            "fancyimpute, told the rank": lambda _: self.with_fancyimpute(self.rank + 8),
            "CVXPY with SCS": lambda _: self.with_scs(),
        }
        return {name: Contender(name, run, threads=threads) for name, run in runs.items()}


SPARSE = ["R softImpute, sparse ALS"]
MEDIUM = [*SPARSE, "R softImpute, dense ALS", "fancyimpute, told the rank"]
SMALL = [*MEDIUM, "R softImpute, dense SVD", "fancyimpute"]
SCS = ["CVXPY with SCS"]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--patience", type=float, default=1, help="scales the peers' time limits")
    options = parse_options(__doc__, parser)
    small, medium, large = (200, 200), (1000, 1000), (50_000, 10_000)
    # Name, data, C, tolerance, the peers' time limit in seconds, and the peers.
    cases = [
        ("200×200, 12,000 cells", lambda: simulate(small, 12_000), 0.7, 1e-4, 2, SMALL),
        ("200×200, 12,000 cells", lambda: simulate(small, 12_000), 1, 1e-4, 2, SMALL),
        ("200×200, 30,000 cells", lambda: simulate(small, 30_000), 0.5, 1e-4, 2, SMALL),
        ("1000×1000, 100,000 cells", lambda: simulate(medium, 100_000), 0.6, 1e-4, 8, MEDIUM),
        ("1000×1000, 100,000 cells", lambda: simulate(medium, 100_000), 1, 1e-4, 5, MEDIUM),
        ("MovieLens, centred", lambda: centred_ratings(options.data), 0.5, 1e-4, 10, MEDIUM),
        ("50,000×10,000, 5M cells", lambda: simulate(large, 5 * 10**6), 0.5, 1e-3, 30, SPARSE),
        ("200×200, 12,000 with repeats", lambda: simulate(small, 12_000, True), 0.5, 1e-4, 40, SCS),
    ]
    with Comparison("sqrt_lasso", options, error_name="above the minimum") as table:
        for title, load, constant, tol, limit, peers in cases:
            name = f"{title}, C = {constant}"
            if not table.wants(name) or ("MovieLens" in name and options.data is None):
                continue
            problem = Problem(load(), constant, tol, limit * options.patience)
            table.case(
                name,
                ours=problem.variants(),
                peers=[problem.peers()[peer] for peer in peers],
                error=lambda objective, least=problem.minimum: max(objective / least - 1, 0),
                target=tol,
            )


if __name__ == "__main__":
    main()
