"""Real data for the benchmarks. None of it ships with malocate: `--data` names a folder holding

latency/*.tsv                 round-trip times; Zhu, Liu, Niu, Li and Zhao (2017),
                              github.com/uofa-rzhu3/NetLatency-Data
movielens-small/ratings.csv   the small MovieLens ratings; GroupLens
surveys/{spi,bfi,epiR}.csv    questionnaires; William Revelle and colleagues, R package psychTools
tourism/trips.csv             quarterly trips in Australia; R package tsibble
maize/dasilva.maize.txt       yield trials; da Silva et al. (2015), R package agridat
barley/steptoe.morex.pheno.txt  the Steptoe × Morex trials; R package agridat
wheat/wheat.npz               `yields` and `markers`; CIMMYT, R package BGLR
evaluations/*.npz             models' `scores` on questions; Guanhua Zhang and Moritz Hardt,
                              github.com/socialfoundations/benchmark-prediction
traffic/{hangzhou,birmingham}.npz  `counts`; Xinyu Chen, github.com/xinychen/transdim
"""

from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd


def image(name: str) -> np.ndarray:
    """One of scikit-image's images, in grey levels from 0 to 1."""
    from skimage import color, data, util

    pixels = getattr(data, name)()
    return color.rgb2gray(pixels[..., :3]) if pixels.ndim == 3 else util.img_as_float64(pixels)


def specimens() -> dict[str, np.ndarray]:
    """The guide's three 128×128 images, in grey levels from 0 to 255."""
    from skimage import data

    return {
        "camera": data.camera()[::4, ::4].astype(float),
        "coins": data.coins()[:256:2, :256:2].astype(float),
        "moon": data.moon()[::4, ::4].astype(float),
    }


def latency(folder: Path) -> dict[str, np.ndarray]:
    """Complete matrices by name: PlanetLab's are 490×490, and Seattle's 99×99."""
    return {path.stem: np.loadtxt(path) for path in sorted(folder.glob("latency/*.tsv"))}


def movielens(folder: Path) -> ma.Observations:
    """100,836 ratings from 0.5 to 5, of 9,724 films by 610 people."""
    ratings = pd.read_csv(folder / "movielens-small/ratings.csv")
    return _from_long_form(ratings.iloc[:, 0], ratings.iloc[:, 1], ratings["rating"])


def maize(folder: Path) -> ma.Observations:
    """Yields of 55 genotypes in 9 environments, each measured three times."""
    plots = pd.read_csv(folder / "maize/dasilva.maize.txt", sep="\t")
    return _from_long_form(plots["gen"], plots["env"], plots["yield"])


def survey(folder: Path, name: str) -> np.ndarray:
    """People by items, NaN where unanswered: "spi" (4,000×135), "bfi" (2,800×25) or "epiR"."""
    items = {"spi": slice(10, None), "bfi": slice(25), "epiR": slice(3, None)}[name]
    return pd.read_csv(folder / f"surveys/{name}.csv").iloc[:, items].to_numpy(float)


def spi_by_education(folder: Path) -> dict[str, np.ndarray]:
    """The complete "spi" answers, as one matrix for each level of education."""
    answers, education = survey(folder, "spi"), pd.read_csv(folder / "surveys/spi.csv")["education"]
    levels = sorted(education.dropna().unique())
    return {f"education {level:g}": answers[education == level] for level in levels}


def tourism(folder: Path) -> dict[str, np.ndarray]:
    """For each state, trips by region and purpose (4 to 84 rows) over 80 quarters."""
    states = pd.read_csv(folder / "tourism/trips.csv").groupby("State")
    layout = {"index": ["Region", "Purpose"], "columns": "Quarter", "values": "Trips"}
    return {state: trips.pivot(**layout).to_numpy() for state, trips in states}


def barley(folder: Path) -> dict[str, pd.DataFrame]:
    """For each of eight traits, 152 lines by 16 environments, with NaN where it was not taken."""
    plots = pd.read_csv(folder / "barley/steptoe.morex.pheno.txt", sep="\t")
    traits = plots.set_index(["gen", "env"])
    return {trait: values.unstack() for trait, values in traits.items()}


def wheat(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The yields of 599 lines in the three environments that correlate, and their 1,279 markers."""
    with np.load(folder / "wheat/wheat.npz") as arrays:
        return arrays["yields"][:, 1:], arrays["markers"]


def evaluation(folder: Path, name: str) -> np.ndarray:
    """Models by questions, 1 where the answer is right."""
    with np.load(folder / f"evaluations/{name}.npz") as arrays:
        return arrays["scores"].astype(float)


def shared_evaluations(folder: Path) -> dict[str, np.ndarray]:
    """The three tables whose models have names, with the same models in the same order."""
    frames = {}
    for name in ("ifeval", "musr", "openllm_math"):
        with np.load(folder / f"evaluations/{name}.npz") as arrays:
            frames[name] = pd.DataFrame(arrays["scores"], arrays["models"]).groupby(level=0).first()
    joined = pd.concat(frames, axis=1, join="inner")
    return {name: joined[name].to_numpy(float) for name in frames}


def traffic(folder: Path, name: str) -> np.ndarray:
    """Counts by day, place and time, with NaN for zero, which mostly means unobserved."""
    with np.load(folder / f"traffic/{name}.npz") as arrays:
        counts = arrays["counts"].transpose(1, 0, 2)
    return np.where(counts > 0, counts, np.nan)


def _from_long_form(row_ids: pd.Series, col_ids: pd.Series, values: pd.Series) -> ma.Observations:
    rows, row_labels = pd.factorize(row_ids, sort=True)
    cols, col_labels = pd.factorize(col_ids, sort=True)
    return ma.Observations(rows, cols, values, (len(row_labels), len(col_labels)))
