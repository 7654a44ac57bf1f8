import json
import math

import malocate as ma
import numpy as np
import pytest
from malocate.cli import main
from malocate.cli.curve import extrapolated
from malocate.simulation import Rehearsal, World, budget_needed
from malocate.simulation.plain import centred_means, plain_means

RNG = np.random.default_rng(0)
SITES = RNG.normal(0, 3, 12)
MERIT = RNG.normal(size=40)
TRIAL = MERIT[:, None] + SITES + RNG.normal(0, 0.3, (40, 12))


def rehearsal(truth, goal, **options):
    limits = {key: options.pop(key) for key in ("row_limit", "col_limit") if key in options}
    market = ma.Market("m", truth.shape, repeatable=False, **limits)
    return Rehearsal(World([market], [truth]), 0, goal, **options)


def test_centring_removes_the_sites_that_plain_means_keep():
    data = ma.Observations([0, 0, 1, 2, 2], [0, 1, 0, 0, 1], [1.0, 11, 2, 3, 13], (4, 2))
    np.testing.assert_array_equal(plain_means(data, 0), [6, 2, 8, np.nan])
    np.testing.assert_array_equal(centred_means(data, 0), [6, 7, 8, np.nan])


@pytest.mark.parametrize("goal", ["cells", "row_means", "col_means", "best_rows"])
def test_every_baseline_is_exact_once_it_has_seen_everything(goal):
    trial = rehearsal(TRIAL, goal, top=5 if goal == "best_rows" else None)
    for way in trial.baselines:
        assert trial.run(way, TRIAL.size).error == pytest.approx(0, abs=1e-20)
        assert trial.run(way, 100).samples == {"m": 100}


def test_the_same_columns_rank_an_additive_table_rightly_and_keep_the_limits():
    trial = rehearsal(MERIT[:, None] + SITES, "best_rows", top=5, row_limit=2)
    outcome = trial.run("same columns", 400)
    assert (outcome.error, outcome.samples) == (0, {"m": 80})
    assert trial.run("plain means", 80).error > 0.3
    assert "same columns" not in rehearsal(TRIAL, "row_means", col_limit=9).baselines


def test_known_rows_are_free_and_not_judged():
    trial = rehearsal(TRIAL, "row_means", known=0.75)
    assert trial.run("plain means", 1000).samples == {"m": 120}
    one_column = trial.run("same columns", 10).error
    assert min(abs(math.sqrt(one_column) - abs(SITES - SITES.mean()))) < 0.3


@pytest.mark.parametrize(
    ("errors", "target", "needed"),
    [([4, 2, 1], 2**0.5, 200 * 2**0.5), ([4, 2, 1], 5, 100), ([4, 1, 3], 2, math.inf)],
)
def test_the_budget_is_read_off_the_curve(errors, target, needed):
    assert budget_needed([100, 200, 400], errors, target) == pytest.approx(needed)


@pytest.mark.parametrize(
    ("errors", "target", "needed"),
    [([4, 2, 1], 0.5, 800), ([4, 2, 1], 0.1, math.inf), ([1, 1, 2], 0.9, math.inf)],
)
def test_a_falling_curve_is_followed_a_little_further(errors, target, needed):
    assert extrapolated([100, 200, 400], errors, target) == pytest.approx(needed)


def test_a_pilot_gives_a_curve_beside_the_baselines(tmp_path, capsys):
    pilot = np.where(np.random.default_rng(1).random(TRIAL.shape) < 0.4, TRIAL, np.nan)
    np.save(tmp_path / "pilot.npy", pilot)
    options = "--pilot --goal row_means --row-limit 8 --budget 400 --target 0.4 --seeds 2 --waves 2"
    plot = f"--plot={tmp_path}/curve.png"
    assert main(["replay", str(tmp_path / "pilot.npy"), *options.split(), plot, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["strategies"]["adaptive"]["markets"][0]["samples"] == 320
    assert facts["curve"]["budgets"][-3:] == [100, 200, 400]
    needed = facts["curve"]["needed"]
    assert needed["centred means"] < (needed["plain means"] or math.inf)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
