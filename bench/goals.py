"""Means and winners: what the goals gain over plain tricks, and whether their intervals hold."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import datasets
import malocate as ma
import numpy as np
from harness import format_seconds, parse_options, print_header, print_row
from scipy import stats

QUESTIONS = 50
QUICK_TABLES = ("commonsense", "gsm", "math", "med_qa", "mmlu")


def run(tables: dict, budget: int, seed: int, terms: dict | None = None, **options) -> ma.Result:
    """Replays complete arrays or frames."""
    values = {name: np.asarray(table) for name, table in tables.items()}
    markets = [
        ma.Market(name, table.shape, repeatable=False, **terms or {})
        for name, table in values.items()
    ]

    def sample(name: str, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return values[name][rows, cols]

    return ma.allocate(markets, sample, budget, random_state=seed, n_threads=1, **options)


def evaluations(options: argparse.Namespace) -> Iterator[np.ndarray]:
    for path in sorted(options.data.glob("evaluations/*.npz")):
        if path.stem in QUICK_TABLES or not options.quick:
            yield datasets.evaluation(options.data, path.stem)


def split_models(scores: np.ndarray, split: str, rng: np.random.Generator) -> tuple:
    """The known models' answers, and the new ones'."""
    size = len(scores)
    if split == "stronger models":
        order = np.argsort(scores.mean(axis=1))
        return scores[order[: size // 2]], scores[order[int(0.7 * size) :]]
    new, known = np.split(rng.permutation(scores), [size // 4])
    if split == "questions shuffled":  # the history then misleads about every question
        new = rng.permuted(new, axis=1)
    return known, new


def score_new_models(known: np.ndarray, new: np.ndarray, seed: int) -> tuple:
    history = np.vstack([known, np.full(new.shape, np.nan)])
    result = run(
        {"a": np.vstack([known, new])},
        QUESTIONS * len(new),
        seed,
        {"row_limit": QUESTIONS},
        goal="row_means",
        data={"a": history},
    )
    return tuple(x[len(known) :] for x in result["a"].row_means())


def sample_means(table: np.ndarray, count: int, rng: np.random.Generator) -> tuple:
    """Each row's mean over the same random columns, and the width of its 95% interval."""
    seen = table[:, rng.choice(table.shape[1], count, replace=False)]
    errors = np.sqrt(seen.var(axis=1, ddof=1) * (1 / count - 1 / table.shape[1]))
    return seen.mean(axis=1), 2 * stats.norm.ppf(0.975) * errors


def new_models(options: argparse.Namespace) -> None:
    title = f"A new model's accuracy from {QUESTIONS} questions, in points"
    columns = "error", "sample mean's error", "95% interval covers", "width ÷ sample mean's"
    print_header(title, "new rows", *columns)
    for split in ("a random quarter", "stronger models", "questions shuffled"):
        figures = []
        for scores in evaluations(options):
            for seed in range(options.seeds):
                rng = np.random.default_rng(seed)
                known, new = split_models(scores, split, rng)
                (estimate, low, high), truth = score_new_models(known, new, seed), new.mean(axis=1)
                plain, widths = np.stack([sample_means(new, QUESTIONS, rng) for _ in range(50)], 1)
                parts = estimate - truth, plain - truth, (low <= truth) & (truth <= high)
                figures.append([np.abs(x).mean() for x in (*parts, high - low, widths)])
        ours, plain, covered, width, plain_width = np.mean(figures, axis=0)
        errors = f"{100 * ours:.2f}", f"{100 * plain:.2f}"
        print_row(split, *errors, f"{covered:.1%}", f"{width / plain_width:.2f}")


def no_history(options: argparse.Namespace) -> None:
    title = f"Ranking up to 100 models on {QUESTIONS} questions each, with no history"
    print_header(title, "", "Kendall's τ", "error in points", "95% interval covers")
    figures = []
    for scores in evaluations(options):
        for seed in range(options.seeds):
            rng = np.random.default_rng(seed)
            table = rng.permutation(scores)[:100]
            result = run({"a": table}, QUESTIONS * len(table), seed, goal="row_means")
            (ours, low, high), truth = result["a"].row_means(), table.mean(axis=1)
            trials = [ours, *(sample_means(table, QUESTIONS, rng)[0] for _ in range(50))]
            found = np.nan_to_num(
                [(stats.kendalltau(x, truth)[0], np.abs(x - truth).mean()) for x in trials]
            )
            figures.append(
                [*found[0], *found[1:].mean(axis=0), np.mean((low <= truth) & (truth <= high))]
            )
    tau, error, plain_tau, plain_error, covered = np.mean(figures, axis=0)
    print_row('`goal="row_means"`', f"{tau:.3f}", f"{100 * error:.2f}", f"{covered:.1%}")
    print_row(
        "the same random questions for all", f"{plain_tau:.3f}", f"{100 * plain_error:.2f}", ""
    )


def joint_budget(options: argparse.Namespace, size: int = 160, each: int = 20) -> None:
    frames = datasets.shared_evaluations(options.data)
    title = f"{size // 4} new models on three benchmarks, {3 * each} questions a model"
    print_header(title, "budget", "root mean squared error in points")
    errors: dict[str, list] = {"joint": [], "separate": []}
    for seed in range(options.seeds):
        models = np.random.default_rng(seed).permutation(len(next(iter(frames.values()))))[:size]
        tables = {name: scores[models] for name, scores in frames.items()}
        is_new = np.arange(size)[:, None] < size // 4
        data = {name: np.where(is_new, np.nan, table) for name, table in tables.items()}
        axis = ma.Axis(size)
        markets = [ma.Market(k, (axis, x.shape[1]), repeatable=False) for k, x in tables.items()]
        for way, groups in ("joint", [markets]), ("separate", [[x] for x in markets]):
            for group in groups:
                result = ma.allocate(
                    group,
                    lambda name, rows, cols, tables=tables: tables[name][rows, cols],
                    each * len(group) * (size // 4),
                    goal="row_means",
                    p=1,
                    waves=4,
                    data={x.name: data[x.name] for x in group},
                    random_state=seed,
                    n_threads=1,
                )
                for name, outcome in result.items():
                    gaps = outcome.row_means().estimate - tables[name].mean(axis=1)
                    errors[way] += list(gaps[: size // 4])
    for way, gaps in errors.items():
        print_row(way, f"{100 * np.sqrt(np.mean(np.square(gaps))):.2f}")


def best_lines(options: argparse.Namespace, top: int = 15, plots: int = 608) -> None:
    table, seeds = datasets.barley(options.data)["yield"].to_numpy(), range(10 * options.seeds)
    truth, centred = np.nanmean(table, axis=1), table - np.nanmean(table, axis=0)
    is_best = stats.rankdata(-truth) <= top
    title = f"The best {top} of {len(table)} barley lines on {plots} plots, {len(seeds)} seeds"
    print_header(title, "", "found", "expected by `chance`", "95% interval covers")
    for waves in (2, 5):
        figures = []
        for seed in seeds:
            terms = {"measurable": ~np.isnan(table)}
            result = run({"a": table}, plots, seed, terms, goal="best_rows", top=top, waves=waves)
            ranking = result["a"].ranking()
            covered = (ranking.low <= truth + 1e-9) & (truth - 1e-9 <= ranking.high)
            chosen = ranking.order[:top]
            figures.append([is_best[chosen].mean(), ranking.chance[chosen].mean(), covered.mean()])
        print_row(f"{waves} waves", *(f"{x:.1%}" for x in np.mean(figures, axis=0)))
    found = []
    for seed in range(200):
        drawn = np.random.default_rng(seed).permuted(np.nan_to_num(centred), axis=1)
        kept = np.argsort(-drawn[:, :2].sum(axis=1))[: len(table) // 3]
        found.append(is_best[kept[np.argsort(-drawn[kept, :8].sum(axis=1))[:top]]].mean())
    print_row("two sites each, then six more for the best third", f"{np.mean(found):.1%}", "", "")


def questionnaire(options: argparse.Namespace, people: int = 600, items: int = 15) -> None:
    answers = datasets.survey(options.data, "spi")
    title = f"The means of {answers.shape[1]} items, from {people} people who answer {items} each"
    print_header(title, "", "root mean squared error", "95% interval covers")
    figures = []
    for seed in range(3 * options.seeds):
        rng = np.random.default_rng(seed)
        table, terms = rng.permutation(answers)[:people], {"row_limit": items, "one_visit": True}
        result = run({"a": table}, people * items, seed, terms, goal="col_means", waves=4)
        (estimate, low, high), truth = result["a"].col_means(), table.mean(axis=0)
        seen = result["a"].observations
        plain = np.bincount(seen.cols, seen.values) / np.bincount(seen.cols)
        parts = (estimate - truth) ** 2, (plain - truth) ** 2, (low <= truth) & (truth <= high)
        figures.append([x.mean() for x in parts])
    ours, plain, covered = np.mean(figures, axis=0)
    print_row('`goal="col_means"`', f"{ours**0.5:.3f}", f"{covered:.1%}")
    print_row("plain means of the same answers", f"{plain**0.5:.3f}", "")


def latency_of_ask(options: argparse.Namespace, known: int = 300, questions: int = 1000) -> None:
    rng = np.random.default_rng(0)
    skills, needs = rng.normal(size=(known + 1, 5)), rng.normal(0.3, 0.3, (5, questions))
    logits = skills @ needs + rng.normal(size=questions)
    table = (logits > rng.normal(size=logits.shape)).astype(float)
    history = np.vstack([table[:known], np.full(questions, np.nan)])
    clock, times = time.process_time if options.cpu_time else time.perf_counter, []
    with tempfile.TemporaryDirectory() as folder:
        market = ma.Market("a", table.shape, repeatable=False)
        path = Path(folder) / "study.sqlite"
        with ma.Study.create(path, [market], 100, goal="row_means", data={"a": history}) as study:
            for _ in range(20):
                start = clock()
                (request,) = study.ask(5)
                times.append(clock() - start)
                study.tell(request.id, table[request.rows, request.cols])
    title = f"`Study.ask` for a new model, given {known} models and {questions:,} questions"
    print_header(title, "first call, which fits the history", "median of later calls", "slowest")
    print_row(*map(format_seconds, (times[0], np.median(times[1:]), max(times[1:]))))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=1, help="multiplies each case's runs")
    parser.add_argument("--quick", action="store_true", help="five of the 14 evaluation tables")
    options = parse_options(__doc__, parser)
    on_real_data = new_models, no_history, joint_budget, best_lines, questionnaire
    for case in (*(on_real_data if options.data else ()), latency_of_ask):
        if options.only in case.__name__:
            case(options)


if __name__ == "__main__":
    main()
