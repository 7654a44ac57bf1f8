"""Writes study-2.sqlite and the figures that it showed. Once released, they must not change."""

import json
import math
from pathlib import Path

import malocate as ma
import numpy as np

path = Path(__file__).with_name("study-2.sqlite")
path.unlink(missing_ok=True)
items = ma.Axis(["007", "NA", "Île", 7, ("a", 1)], positions=[0, 1, 2, 4, 8])
people = ma.Axis(list("abcdefgh"), features=np.arange(8.0)[:, None])
terms = {"row_limit": 4, "one_visit": True, "required": np.tile(np.arange(5) == 0, (8, 1))}
markets = [
    ma.Market("forms", (people, items), (-9, 9), repeatable=False, cost=0.5, **terms),
    ma.Market("shops", (6, items), (-9, 9), weight=2, kind="real", col_limit=[9, 9, 9, 9, 20]),
    ma.Market("past", (3, items), askable=False),
]
history = {"past": np.arange(15.0).reshape(3, 5) / 10}
options = {"p": 2, "loss": "relative", "method": "fast", "random_state": 0}
study = ma.Study.create(path, markets, 80, data=history, **options)
for _ in range(2):
    study.tell_all({x.id: np.sin(x.rows + x.cols) for x in study.ask(24)})
study.correct(2, 0, 0.25)
study.correct(2, 1, math.nan)
study.add_rows("forms", ["i"], features=[[8.0]])
study.cancel(*(x.id for x in study.ask(6)))
study.ask(6)
figures = [[x.error.upper, *x.completion.interval(1, 2)] for x in study.result().values()]
path.with_suffix(".json").write_text(json.dumps(np.array(figures).tolist()) + "\n")
