"""Markets that learn from each other, from features and from order, beside the simple tricks."""

from collections.abc import Callable, Sequence
from functools import partial

import datasets
import malocate as ma
import numpy as np
from harness import format_seconds
from released import Released
from scipy import interpolate, linalg, ndimage, spatial
from targets import Bench, covered, holed, low_rank, mse, run, timed_in_r

type Tables = Sequence[np.ndarray]


def jointly(bench: Bench, tables: Tables, rows_shared: bool = True) -> list[ma.Completion]:
    """The tables share their columns, and their rows if so told."""
    rows, cols = map(ma.Axis, tables[0].shape)
    data = {str(number): table for number, table in enumerate(tables)}
    markets = [ma.Market(name, (rows if rows_shared else len(data[name]), cols)) for name in data]
    return list(ma.complete_jointly(data, markets, n_threads=bench.threads).values())


def dense(fits: Sequence[ma.Completion]) -> np.ndarray:
    return np.vstack([fit.to_dense() for fit in fits])


def coverage(fits: Sequence[ma.Completion], truths: Tables, seen: Tables) -> float:
    hidden = [~cells for cells in seen]
    return np.concatenate(list(map(covered, fits, truths, hidden, strict=True))).mean()


def tricks(
    fill: Callable[[np.ndarray], np.ndarray], tables: Tables, rows_shared: bool
) -> dict[str, np.ndarray]:
    """The tables as filled by a fit of one joined matrix, one above the other."""
    filled = {"stacked": fill(np.vstack(tables))}
    if rows_shared:
        filled["side by side"] = np.vstack(np.hsplit(fill(np.hstack(tables)), len(tables)))
    return filled


def _barley_scores(bench: Bench) -> Tables:
    """Standardised by trait, as anyone would before stacking them."""
    traits = [frame.to_numpy() for frame in datasets.barley(bench.data).values()]
    return [(trait - np.nanmean(trait)) / np.nanstd(trait) for trait in traits]


FAMILIES: dict[str, tuple[Callable[[Bench], Tables], bool]] = {
    "spi": (lambda b: list(datasets.spi_by_education(b.data).values()), False),
    "tourism": (lambda b: list(datasets.tourism(b.data).values()), False),
    "Seattle": (
        lambda b: [x for name, x in datasets.latency(b.data).items() if "sea" in name],
        True,
    ),
    "Hangzhou": (lambda b: np.nan_to_num(datasets.traffic(b.data, "hangzhou")[:10]), True),
    "barley": (_barley_scores, True),
}


def family(name: str, bench: Bench) -> None:
    load, rows_shared = FAMILIES[name]
    truths = load(bench)

    def errors(share: float, seed: int) -> dict[str, float]:
        random = np.random.default_rng(seed)
        seen = [random.random(truth.shape) < share for truth in truths]
        tables = list(map(holed, truths, seen, strict=True))
        error = partial(mse, truth=np.vstack(truths), cells=~np.vstack(seen))

        def released() -> float:
            with Released(bench.options.released) as build:
                fill = partial(build.fill, n_threads=bench.threads)
                alone = np.vstack(list(map(fill, tables)))
                return min(map(error, [alone, *tricks(fill, tables, rows_shared).values()]))

        joint = bench.timed(lambda: jointly(bench, tables, rows_shared))
        alone = bench.timed(lambda: list(map(bench.complete, tables)))
        filled = tricks(lambda table: bench.complete(table).to_dense(), tables, rows_shared)
        filled |= {"ours": dense(joint.result), "alone": dense(alone.result)}
        found = {trick: error(table) for trick, table in filled.items()}
        if bench.options.released:
            key = f"released on {name}, {share}, seed {seed}"
            found["the released build's best"] = bench.remembered(key, released)
        hits = coverage(joint.result, truths, seen)
        return found | {"time": joint.seconds / alone.seconds, "coverage": hits}

    for share in bench.sized([0.1], [0.05, 0.1, 0.2, 0.4]):
        runs = [errors(share, seed) for seed in range(bench.sized(1, 3))]
        beside = {key: np.mean([found[key] for found in runs]) for key in runs[0]}
        ours, time, hits = (beside.pop(key) for key in ("ours", "time", "coverage"))
        target = min(beside.values()) * (0.75 if name == "Hangzhou" else 1)
        bench.report(f"{name}, {share:.0%} seen", "MSE", ours, beside, at_most=target)
        bench.report("", "90% coverage", hits, at_least=0.85)
        bench.report("", "time ÷ separate fits'", time, at_most=2)


def traffic(bench: Bench) -> None:
    """The published figures are those of the notebooks at github.com/xinychen/transdim."""
    cases = [
        ("birmingham", 0.4, "BTMF", 18.19),
        ("hangzhou", 0.7, "LATC", 28.25),
        ("hangzhou", 0.3, "LRTC-TNN", 24.95),
    ]
    for name, share, method, published in cases[: bench.sized(2, 3)]:
        days = datasets.traffic(bench.data, name)
        seen = np.random.default_rng(0).random(days.shape) > share
        tables = holed(days, seen)
        fits = jointly(bench, tables)
        error = partial(mse, truth=days, cells=~seen)
        long = np.hsplit(bench.complete(np.hstack(tables)).to_dense(), len(days))
        beside = {
            method: published,
            "our fit of the days side by side": error(np.array(long)) ** 0.5,
        }
        ours = error(dense(fits).reshape(days.shape)) ** 0.5
        bench.report(f"{name.title()}, {share:.0%} hidden", "RMSE", ours, beside, at_most=published)
        bench.report("", "90% coverage", coverage(fits, days, seen), at_least=0.85)


def gaussian_process(image: np.ndarray, seen: np.ndarray) -> float:
    """The least MSE of exact kriging with an exponential kernel, tuned on the hidden pixels."""
    points, values = np.argwhere(seen), image[seen] - image[seen].mean()
    among, across = (spatial.distance.cdist(np.argwhere(x), points) for x in (seen, ~seen))
    errors = []
    for length in (4, 12, 36, 108):
        kernel, reach = np.exp(-among / length), np.exp(-across / length)
        for nugget in np.array([1e-6, 0.3, 1, 3]) / length:
            noisy = kernel + nugget * np.eye(len(values))
            guess = image[seen].mean() + reach @ linalg.cho_solve(linalg.cho_factor(noisy), values)
            errors.append(np.mean((guess - image[~seen]) ** 2))
    return min(errors)


def interpolation(image: np.ndarray, seen: np.ndarray) -> float:
    linear, nearest = (
        interpolate.griddata(np.argwhere(seen), image[seen], np.argwhere(~seen), method)
        for method in ("linear", "nearest")
    )
    return np.mean((np.where(np.isnan(linear), nearest, linear) - image[~seen]) ** 2)


def images(bench: Bench) -> None:
    for name, image in datasets.specimens().items():
        for share in bench.sized([0.02, 0.25], [0.02, 0.05, 0.1, 0.25]):
            seen = np.random.default_rng(0).random(image.shape) < share
            fit, case = bench.complete(holed(image, seen)), f"{name}, {share:.0%} seen"
            exact = bench.remembered(f"kriging on {case}", partial(gaussian_process, image, seen))
            beside = {"Gaussian process": exact, "linear interpolation": interpolation(image, seen)}
            bench.report(case, "MSE", mse(fit.to_dense(), image, ~seen), beside, at_most=exact)
            bench.report("", "90% coverage", covered(fit, image, ~seen).mean(), at_least=0.85)


def stretches(bench: Bench) -> None:
    """Whole times are missing, evenly spaced or not."""
    truth = np.nan_to_num(datasets.traffic(bench.data, "hangzhou")[2])
    random = np.random.default_rng(0)
    for name, times in {
        "even": np.arange(108),
        "given": np.sort(random.permutation(108)[:70]),
    }.items():
        table, known = truth[:, times], np.arange(len(times)) % 12 // 3 != 2
        seen = known & (random.random(table.shape) < 0.7)
        cols = ma.Axis(len(times), positions=times) if name == "given" else None
        fit = bench.complete(holed(table, seen), cols=cols)
        lines = [np.interp(times, times[at], row[at]) for row, at in zip(table, seen, strict=True)]
        hidden = np.broadcast_to(~known, table.shape)
        ours, plain = (mse(x, table, hidden) for x in (fit.to_dense(), np.array(lines)))
        case = f"Hangzhou, missing stretches, {name} positions"
        bench.report(case, "MSE", ours, {"linear interpolation": plain}, at_most=plain)
        bench.report("", "90% coverage", covered(fit, table, hidden).mean(), at_least=0.85)


def multitrait(table: np.ndarray, markers: np.ndarray) -> tuple[list, float]:
    """BGLR's estimates, and its seconds given the kinship matrix."""
    estimate, seconds = timed_in_r(
        "BGLR",
        "Multitrait(y, list(list(K = K, model = 'RKHS')), nIter = 2000, verbose = FALSE)",
        "fit$ETAHat",
        setup="y[is.nan(y)] <- NA; K <- tcrossprod(scale(markers)) / ncol(markers)",
        y=table,
        markers=markers,
    )
    return estimate.tolist(), seconds


def wheat(bench: Bench) -> None:
    yields, markers = datasets.wheat(bench.data)
    shuffled = np.random.default_rng(5).permutation(len(yields))
    count = round(0.3 * len(yields))

    def correlation(estimate: np.ndarray, hidden: np.ndarray) -> float:
        columns = zip(np.transpose(estimate), yields.T, hidden.T, strict=True)
        return np.mean([np.corrcoef(x[at], y[at])[0, 1] for x, y, at in columns])

    def split(name: str, seed: int) -> list[float]:
        order = np.random.default_rng(seed).permutation(len(yields))
        hidden = order[:, None] // count == (np.arange(3) if name == "CV2" else np.zeros(3))
        table = holed(yields, ~hidden)
        ours = bench.timed(lambda: bench.complete(table, rows=ma.Axis(len(table), markers)))
        key = f"BGLR on wheat, {name}, seed {seed}"
        theirs, seconds = bench.remembered(key, partial(multitrait, table, markers))
        scores = [correlation(estimate, hidden) for estimate in (ours.result.to_dense(), theirs)]
        # Neighbours in the file are alike beyond their markers, and BGLR cannot use that.
        blind = bench.complete(table[shuffled], rows=ma.Axis(len(table), markers[shuffled]))
        scores.append(correlation(blind.to_dense()[shuffled.argsort()], hidden))
        return [*scores, covered(ours.result, yields, hidden).mean(), ours.seconds, seconds]

    for name, target in {"CV1": 0.46, "CV2": 0.66}.items():
        splits = [split(name, seed) for seed in range(bench.sized(4, 10))]
        ours, theirs, blind, hits, own, seconds = np.mean(splits, axis=0)
        beside = {"BGLR": theirs, "ours, lines shuffled": blind}
        bench.report(f"wheat, {name}", "correlation", ours, beside, at_least=target)
        bench.report("", "90% coverage", hits, at_least=0.85, at_most=0.95)
        figure = f"BGLR's {format_seconds(seconds)} ÷ our {format_seconds(own)}"
        bench.report("", figure, seconds / own, at_least=5)


def no_harm(bench: Bench) -> None:
    """What tells nothing should cost nothing."""
    found: dict[str, list[list[float]]] = {}
    for random in bench.randoms(3, 10):
        truths = [low_rank(random, 100, 60, 4) for _ in range(3)]
        seen = [random.random(truth.shape) < 0.2 for truth in truths]
        tables = holed(truths + 0.3 * random.normal(size=np.shape(truths)), seen)
        alone = list(map(bench.complete, tables))
        error = partial(mse, truth=np.vstack(truths), cells=~np.vstack(seen))
        pair = [error(dense(fits)) for fits in (jointly(bench, tables), alone)]
        found.setdefault("unrelated markets with the same labels", []).append(pair)
        useless = {
            "5 useless features": {"features": random.normal(size=(100, 5))},
            "2,000 useless markers": {"features": random.integers(3, size=(100, 2000))},
            "shuffled positions": {"positions": random.permutation(100)},
        }
        for name, known in useless.items():
            fits = [bench.complete(table, rows=ma.Axis(100, **known)) for table in tables]
            found.setdefault(name, []).append([error(dense(fits)), pair[1]])
    for name, pairs in found.items():
        ours, without = np.mean(pairs, axis=0)
        bench.report(name, "MSE", ours, {"without them": without}, at_most=1.02 * without)


def never_seen(bench: Bench) -> None:
    """Rows and markets without one observation."""
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 6))
    a, b, c = features.T[:3]
    truth = np.c_[np.sin(2 * a), b * c, b**2 - 1] @ random.normal(size=(3, 30)) / 3**0.5
    values = truth + 0.3 * random.normal(size=truth.shape)
    new = np.broadcast_to(np.arange(400)[:, None] >= 320, truth.shape)
    table = holed(values, ~new & (random.random(truth.shape) < 0.4))
    fit = bench.complete(table, rows=ma.Axis(400, features))
    neighbours = spatial.KDTree(features[:320]).query(features, 10)[1]
    plain = mse(fit.to_dense()[neighbours].mean(axis=1), truth, new)
    beside = {"ten nearest rows": plain, "column means": mse(np.nanmean(table, 0), truth, new)}
    case = "new rows, non-linear features"
    bench.report(case, "MSE", mse(fit.to_dense(), truth, new), beside, at_most=plain)
    bench.report("", "90% coverage", covered(fit, values, new).mean(), at_least=0.85)

    days = np.nan_to_num(datasets.traffic(bench.data, "hangzhou")[1:5])
    tables = holed(days, random.random(days.shape) < np.reshape([0.3, 0.3, 0, 0.3], (4, 1, 1)))
    *others, fit, last = jointly(bench, tables)
    unseen = np.isnan(tables[2])
    plain = mse(np.mean([x.to_dense() for x in (*others, last)], axis=0), days[2], unseen)
    ours, beside = mse(fit.to_dense(), days[2], unseen), {"mean of the other days' fits": plain}
    bench.report("Hangzhou, a day never seen", "MSE", ours, beside, at_most=1.02 * plain)
    bench.report("", "90% coverage", covered(fit, days[2], unseen).mean(), at_least=0.85)


def search_for_order(bench: Bench) -> None:
    """On these tables "auto" is "fast" and a search for order that finds none."""
    random = np.random.default_rng(0)
    for side, rank, repeats in ((60, 3, 200), (200, 10, 20), (1000, 10, 3)):
        values = low_rank(random, side, side, rank) + 0.1 * random.normal(size=(side, side))
        table = holed(values, random.random(values.shape) < 0.3)
        calls = [partial(bench.complete, table, method) for method in ("auto", "fast")]
        seconds = np.min([[bench.timed(x).seconds for x in calls] for _ in range(repeats)], axis=0)
        case = f"{side}×{side} of rank {rank}, no order"
        bench.report(case, "time ÷ that with no search", seconds[0] / seconds[1], at_most=1.1)


def _growth(bench: Bench, names: Sequence[str], jobs: Sequence[Callable[[], object]]) -> None:
    """The second job is four times the first."""
    small, large = map(bench.timed, jobs)
    bench.report(
        names[1], "seconds", large.seconds, {names[0]: small.seconds}, at_most=6 * small.seconds
    )
    bench.report(
        "", "peak MB", large.peak_bytes / 1e6, {names[0]: small.peak_bytes / 1e6}, at_most=4000
    )


def many_markets(bench: Bench) -> None:
    random, count = np.random.default_rng(0), bench.sized(40, 1000)
    loadings, cols = random.normal(size=(100, 5)) / 5**0.5, ma.Axis(100)

    def observe() -> ma.Observations:
        cells = np.unravel_index(random.choice(30_000, 10_000, replace=False), (300, 100))
        values = np.vecdot(random.normal(size=(300, 5))[cells[0]], loadings[cells[1]])
        return ma.Observations(*cells, values + 0.3 * random.normal(size=10_000), (300, 100))

    data = [(str(number), observe()) for number in range(count)]

    def fit(size: int) -> object:
        markets = [ma.Market(name, (300, cols)) for name, _ in data[:size]]
        return ma.complete_jointly(dict(data[:size]), markets, n_threads=bench.threads)

    sizes = count // 4, count
    names = [f"{size:,} markets of 10,000 values" for size in sizes]
    _growth(bench, names, [partial(fit, size) for size in sizes])


def large_image(bench: Bench) -> None:
    random, side = np.random.default_rng(0), bench.sized(400, 2000)
    images = [ndimage.zoom(datasets.image("camera"), n / 512, order=1) for n in (side // 2, side)]
    tables = [holed(image, random.random(image.shape) < 0.1) for image in images]
    names = [f"a {len(image)}×{len(image)} image, 10% seen" for image in images]
    _growth(bench, names, [lambda x=table: bench.complete(x).to_dense() for table in tables])


CASES = {
    **{name: partial(family, name) for name in FAMILIES},
    "traffic": traffic,
    "images": images,
    "stretches": stretches,
    "wheat": wheat,
    "harm": no_harm,
    "unseen": never_seen,
    "order-cost": search_for_order,
    "scale-markets": many_markets,
    "scale-image": large_image,
}

if __name__ == "__main__":
    run("Borrowing", __doc__, CASES)
