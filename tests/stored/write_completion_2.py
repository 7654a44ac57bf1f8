"""Writes completion-2-*.npz and the figures that they showed, which a release fixes for good."""

import json
import warnings
from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd

warnings.simplefilter("ignore", ma.DataWarning)
rng, (rows, cols) = np.random.default_rng(0), np.indices((16, 12))
signal = rng.normal(size=(16, 1)) * rng.normal(size=12) + 0.3 * rng.normal(size=rows.shape)
bumps = np.exp(2 * np.sin(rows * cols / 25)) * rng.lognormal(0, 0.02, rows.shape)
bumps[rng.random(rows.shape) < 0.2], bumps[3, 3] = np.nan, -999
ratings = np.where((rows < 8) == (cols < 6), np.digitize(signal, [-0.5, 0.5]), np.nan)
tables = {
    "smooth": pd.DataFrame(bumps).add_prefix("c").rename_axis("day"),
    "blocks": ratings,
    "sparse": ma.Observations(rows.ravel(), 9 * cols.ravel(), signal.ravel(), (16, 10**6)),
}
figures = {}
for name, table in tables.items():
    fit = ma.complete(table)
    fit.save(Path(__file__).with_name(f"completion-2-{name}.npz"))
    means = fit.row_means()
    figures[name] = [repr(fit), fit.predict(2, 9), *fit.interval(2, 9), means.low[3], means.high[3]]
Path(__file__).with_name("completion-2.json").write_text(json.dumps(figures, indent=1) + "\n")
