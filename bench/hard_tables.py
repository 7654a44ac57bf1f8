"""`complete` with its defaults on tables that defeat a plain low-rank fit, and its draws.

Where the trick is another fit of ours, the target allows for the chance difference of two fits.
"""

from collections.abc import Iterator

import datasets
import malocate as ma
import numpy as np
from scipy import stats
from targets import Bench, covered, holed, low_rank, mse, run


def at_random(random: np.random.Generator, shape: tuple[int, ...], per_row: int) -> np.ndarray:
    return random.random(shape).argsort(axis=1) < per_row


def thin_trials(bench: Bench) -> None:
    traits = datasets.barley(bench.data)
    for trait in bench.sized(["yield"], ["yield", "protein", "height"]):
        truth, found = traits[trait].dropna(axis=1, how="all").to_numpy(), []
        for random in bench.randoms(10, 20):
            table = holed(truth, at_random(random, truth.shape, 2))
            ours = bench.complete(table).to_dense().mean(axis=1)
            centred = np.ma.masked_invalid(table - np.nanmean(table, axis=0)).mean(axis=1).filled(0)
            merit = np.nanmean(truth, axis=1)
            found.append([np.corrcoef(x, merit)[0, 1] if np.ptp(x) else 0 for x in (ours, centred)])
        ours, plain = np.mean(found, axis=0)
        case = f"barley {trait}, two sites a line"
        bench.report(case, "correlation", ours, {"site-centred mean": plain}, at_least=plain)


def _patterned(
    bench: Bench, seen: np.ndarray
) -> Iterator[tuple[ma.Completion, np.ndarray, np.ndarray]]:
    for random in bench.randoms(10, 20):
        truth = low_rank(random, *seen.shape, 3)
        values = truth + 0.1 * random.normal(size=seen.shape)
        yield bench.complete(holed(values, seen)), truth, values


_ROWS, _COLS = np.indices((100, 60))
_BLOCKS = (_ROWS < 50) == (_COLS < 30)


def weak_links(bench: Bench) -> None:
    patterns = {
        "blocks with 10 columns in common": _BLOCKS | (abs(_COLS - 29.5) < 5),
        "a band": abs(0.6 * _ROWS - _COLS) < 10,
    }
    for name, seen in patterns.items():
        errors = np.sqrt(
            [mse(f.to_dense(), truth, ~seen) for f, truth, _ in _patterned(bench, seen)]
        )
        beside = {"our median RMSE": np.median(errors), "worst": errors.max()}
        bench.report(name, "share with RMSE over 0.3", np.mean(errors > 0.3), beside, at_most=0.05)


def unlinked_blocks(bench: Bench) -> None:
    found = []
    for fit, truth, values in _patterned(bench, _BLOCKS):
        means = np.nanmean(holed(values, _BLOCKS), axis=0)
        errors = [mse(estimate, truth, ~_BLOCKS) ** 0.5 for estimate in (fit.to_dense(), means)]
        told = np.array_equal(fit.linked(_ROWS, _COLS), _BLOCKS)
        found.append([*errors, covered(fit, values, ~_BLOCKS).mean(), told])
    ours, plain, coverage, told = np.mean(found, axis=0)
    bench.report("blocks that nothing links", "RMSE", ours, {"column means": plain}, at_most=plain)
    bench.report("", "90% coverage", coverage, at_least=0.85)
    bench.report("", "share of fits that mark those cells", told, at_least=1)


def units(bench: Bench) -> None:
    for name, largest in bench.sized({"GDP": 1e11}, {"income": 1e4, "GDP": 1e11}).items():
        spreads = np.array([largest, 5, 10, 1, 0.5, 0.1, 8, 2])
        centres = np.array([5 * largest, 70, 50, 5, 2.5, 0.5, 40, 12])
        errors, coverages = [], []
        for random in bench.randoms(5, 20):
            scores = low_rank(random, 200, 8, 2)
            scores = scores / scores.std(axis=0) + 0.2 * random.normal(size=scores.shape)
            truth, seen = centres + spreads * scores, random.random(scores.shape) > 0.2
            table = holed(truth, seen)
            fit, mean, deviation = bench.complete(table), np.nanmean(table, 0), np.nanstd(table, 0)
            by_hand = mean + deviation * bench.complete((table - mean) / deviation).to_dense()
            errors.append(
                [mse(x / spreads, truth / spreads, ~seen) for x in (fit.to_dense(), by_hand)]
            )
            columns = np.nonzero(~seen)[1]
            coverages.append(
                np.bincount(columns, covered(fit, truth, ~seen)) / np.bincount(columns)
            )
        ours, by_hand = np.sqrt(np.mean(errors, axis=0))
        beside = {"standardised by hand": by_hand}
        case = f"{name} beside percentages"
        bench.report(case, "RMSE in column deviations", ours, beside, at_most=1.01 * by_hand)
        bench.report("", "90% coverage, worst column", np.mean(coverages, 0).min(), at_least=0.85)


def evident_range(bench: Bench) -> None:
    random = np.random.default_rng(2)
    signal = low_rank(random, 150, 60, 3)
    tables = {
        "counts": (random.poisson(np.exp(signal)), np.inf),
        "latencies": (np.exp(signal + 0.3 * random.normal(size=signal.shape)), np.inf),
        "0/1": (signal > 0, 1),
    }
    for name, (truth, top) in tables.items():
        seen = random.random(signal.shape) < 0.4
        for method in ("auto", "fast"):
            fit = bench.complete(holed(truth, seen), method)
            ends = np.array([fit.to_dense()[~seen], *fit.interval(*np.nonzero(~seen))])
            beside = {
                "our MSE": mse(fit.to_dense(), truth, ~seen),
                "column means'": mse(np.nanmean(holed(truth, seen), axis=0), truth, ~seen),
            }
            outside = np.mean((ends < 0) | (ends > top))
            bench.report(f"{name}, {method}", "share out of range", outside, beside, at_most=0)


def replicates(bench: Bench) -> None:
    plots = datasets.maize(bench.data)
    keys = np.ravel_multi_index((plots.rows, plots.cols), plots.shape)
    cube = plots.values[np.argsort(keys, kind="stable")].reshape(*plots.shape, 3)

    def estimates(seen: np.ndarray) -> list[np.ndarray]:
        data = ma.Observations(*np.nonzero(seen)[:2], cube[seen], plots.shape)
        means = np.ma.masked_array(cube, ~seen).mean(axis=2).filled(np.nan)
        return [bench.complete(data).to_dense(), bench.complete(means).to_dense(), means]

    unseen, again = [], []
    for random in bench.randoms(5, 20):
        cells = random.random(plots.shape) < 0.6
        fits = estimates(np.repeat(cells[..., None], 3, axis=2))[:2]
        unseen.append([mse(x, cube.mean(axis=2), ~cells) for x in fits])
        seen = random.random(cube.shape).argsort(axis=2) < 2
        again.append([mse(x[..., None], cube, ~seen) for x in estimates(seen)])
    for case, errors in {"maize, unseen cells": unseen, "maize, a third plot": again}.items():
        ours, *others = np.sqrt(np.mean(errors, axis=0))
        beside = dict(zip(("a fit of the cell means", "the cell means"), others, strict=False))
        bench.report(case, "RMSE", ours, beside, at_most=1.005 * min(others))


def wild_values(bench: Bench) -> None:
    cases = {"-999 in 5% of cells": (0.05, -999), "-999 in 1%": (0.01, -999), "one 1e6": (0, 1e6)}
    for name, (share, code) in cases.items():
        for method in ("auto", "fast"):
            found = []
            for random in bench.randoms(2, 10):
                truth = low_rank(random, 150, 60, 3)
                values = truth + 0.1 * random.normal(size=truth.shape)
                seen = random.random(truth.shape) < 0.4
                wild = seen & (random.random(truth.shape) < share)
                wild.flat[seen.argmax()] = True
                fit = bench.complete(holed(np.where(wild, code, values), seen), method)
                clean = bench.complete(holed(values, seen & ~wild), method)
                named = 0 if fit.wild is None else np.sum(fit.wild.values == code) / wild.sum()
                found.append(
                    [*(mse(f.to_dense(), truth, ~seen) ** 0.5 for f in (fit, clean)), named]
                )
            ours, clean, named = np.mean(found, axis=0)
            beside = {"removed by hand": clean}
            bench.report(f"{name}, {method}", "RMSE", ours, beside, at_most=1.05 * clean)
            bench.report("", "share named", named, at_least=1)


def extreme_sizes(bench: Bench) -> None:
    fit = bench.complete([[1, 2, 3], [2, 4, 6], [3, 6, np.nan]])
    low, high = fit.interval(2, 2)
    beside = {"our estimate": fit.predict(2, 2)}
    bench.report("3×3 of rank 1", "upper end", high, beside, at_least=9)
    bench.report("", "lower end", low, at_most=9)
    random = np.random.default_rng(0)
    cells, values = random.integers(10**7, size=(2, 1000)), random.normal(size=1000)
    data = ma.Observations(*cells, values, (10**7, 10**7))
    cost = bench.timed(lambda: bench.complete(data).interval(*cells))
    bench.report("1,000 values in 10⁷×10⁷", "seconds", cost.seconds, at_most=0.5)
    bench.report("", "peak MB", cost.peak_bytes / 1e6, at_most=200)


def _uneven_tables(bench: Bench) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Names, tables, and whether the values are discrete."""
    random = np.random.default_rng(0)
    signal = low_rank(random, *bench.sized((200, 100), (400, 200)), 3)
    noise, rates = random.normal(size=signal.shape), np.exp(1 + 0.8 * signal)
    yield "Poisson counts", random.poisson(rates), True
    yield "overdispersed counts", random.poisson(rates * random.gamma(3, 1 / 3, rates.shape)), True
    yield "noise in proportion", rates * np.exp(0.3 * noise), False
    yield "noise that grows with the value", signal + 0.3 * np.exp(0.5 * signal) * noise, False
    by_line = np.outer(*(random.lognormal(0, 0.6, side) for side in signal.shape))
    yield "noise by row and column", signal + 0.3 * by_line * noise, False
    if bench.options.data:
        yield "Hangzhou, four days", np.vstack(datasets.traffic(bench.data, "hangzhou")[:4]), True
        yield "tourism", np.vstack(list(datasets.tourism(bench.data).values())), False
        yield "PlanetLab", datasets.latency(bench.data)["planetlab-2"][:200, :200], False


def coverage_by_tenth(bench: Bench) -> None:
    for name, values, discrete in _uneven_tables(bench):
        seen = np.random.default_rng(1).random(values.shape) < 0.3
        fit, hidden = bench.complete(holed(values, seen)), ~seen & ~np.isnan(values)
        hits = covered(fit, values, hidden)[np.argsort(fit.to_dense()[hidden])]
        tenths = [tenth.mean() for tenth in np.array_split(hits, 10)]
        beside = {"all": hits.mean(), "lowest tenth": tenths[0], "top tenth": tenths[-1]}
        case = f"{name} (taken as {fit.kind})"
        bench.report(case, "90% coverage, least of the tenths", min(tenths), beside, at_least=0.85)
        if not discrete:
            bench.report("", "greatest", max(tenths), at_most=0.95)


def _pooled_coverage(tables: np.ndarray, truth: np.ndarray) -> float:
    """Of the 95% intervals of column means by Rubin's rules."""
    count, n_rows, _ = tables.shape
    means, within = tables.mean(axis=1), tables.var(axis=1, ddof=1).mean(axis=0) / n_rows
    between = (1 + 1 / count) * means.var(axis=0, ddof=1) if count > 1 else 0
    freedom = (count - 1) * (1 + within / between) ** 2 if count > 1 else n_rows - 1
    reach = stats.t.ppf(0.975, freedom) * np.sqrt(within + between)
    return np.mean(abs(means.mean(axis=0) - truth) <= reach)


def imputed_survey(bench: Bench) -> None:
    for size in bench.sized([1000], [1000, 4000]):
        _imputed_survey(bench, size)


def _imputed_survey(bench: Bench, size: int) -> None:
    population = datasets.survey(bench.data, "spi")[:, :50]
    pairs, levels = np.triu_indices(50, 1), np.unique(population)
    correlations = np.corrcoef(population.T)[pairs]

    def figures(tables: np.ndarray, answers: np.ndarray, hidden: np.ndarray) -> list[float]:
        pooled = np.mean([np.corrcoef(table.T)[pairs] for table in tables], axis=0)
        gaps = [
            np.mean(tables[:, hidden].round() == x) - np.mean(answers[hidden] == x) for x in levels
        ]
        slope = np.polyfit(correlations, pooled, 1)[0]
        return [_pooled_coverage(tables, population.mean(axis=0)), slope, 100 * np.abs(gaps).max()]

    found = []
    for random in bench.randoms(3, 10):
        answers = random.choice(population, size)
        seen = at_random(random, answers.shape, 15)
        fit = bench.complete(table := holed(answers, seen))
        drawn = np.array(fit.impute(table, 20, random_state=random))
        filled = np.where(seen, answers, fit.to_dense())[None]
        found.append([figures(tables, answers, ~seen) for tables in (drawn, filled)])
    ours, filled = np.mean(found, axis=0)
    beside = [{"one filled table": figure} for figure in filled]
    case = f"spi, {size:,} people, 15 of 50 items, 20 draws"
    bench.report(case, "95% coverage of item means", ours[0], beside[0], at_least=0.93)
    bench.report("", "slope of correlations", ours[1], beside[1], at_least=0.9, at_most=1.1)
    bench.report("", "worst answer's share, points off", ours[2], beside[2], at_most=2)


CASES = {
    "thin": thin_trials,
    "weak": weak_links,
    "unlinked": unlinked_blocks,
    "units": units,
    "range": evident_range,
    "replicates": replicates,
    "wild": wild_values,
    "sizes": extreme_sizes,
    "tenths": coverage_by_tenth,
    "draws": imputed_survey,
}

if __name__ == "__main__":
    run("Hard tables", __doc__, CASES)
