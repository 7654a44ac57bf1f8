"""A Posterior as JSON content and named arrays. docs/completion.md describes each."""

from typing import Any

import numpy as np

from .. import _checks
from .._types import Shape
from ..data.market import KINDS
from .blocks import Blocks
from .calibration import Calibration
from .field import Cells, Field, Kernel, Layer
from .likelihood import LINKS, Likelihood
from .low_rank import LowRank
from .population import Population
from .posterior import Occupied, Posterior
from .units import Units


class Arrays(dict[str, Any]):
    def take(self, name: str, *shape: int | None, dtype: type = np.float64) -> Any:
        """A finite array of this shape, in which None allows any length."""
        array = self[name].astype(dtype, casting="equiv", order="C", copy=False)
        sizes = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(wanted in (None, size) for wanted, size in sizes)
        if not (fits and np.isfinite(array).all()):
            raise ValueError(f"{name} has the wrong shape or is not finite")
        return array

    def sides(self, name: str, sizes: tuple[int | None, ...], dtype: type = np.float64) -> Any:
        """One vector for the rows and one for the columns."""
        pairs = zip(_side_names(name), sizes, strict=True)
        return tuple(self.take(side, size, dtype=dtype) for side, size in pairs)

    def put(self, name: str, of_rows: Any, of_cols: Any) -> None:
        self.update(zip(_side_names(name), (of_rows, of_cols), strict=True))


def _side_names(name: str) -> tuple[str, str]:
    return f"row_{name}", f"col_{name}"


def encode(posterior: Posterior) -> tuple[dict[str, Any], Arrays]:
    """All but the mean, which is the Completion's factors."""
    likelihood, population, units = posterior.likelihood, posterior.population, posterior.units
    content: dict[str, Any] = {
        "kind": likelihood.kind,
        "link": likelihood.link,
        "shift": likelihood.shift,
        "ceiling": likelihood.ceiling,
        "units_axis": units.axis,
        "misfit": posterior.misfit,
        "has_borrowed": bool(posterior.has_borrowed),
    }
    arrays = Arrays(
        limits=likelihood.limits,
        levels=likelihood.levels,
        cuts=likelihood.cuts,
        centres=units.centres,
        scales=units.scales,
        intercepts=population.intercepts,
        loadings=population.loadings,
        loading_doubts=population.doubts,
        loading_noises=population.noises,
        scores=posterior.calibration.scores,
        knots=posterior.calibration.knots,
        knot_factors=posterior.calibration.factors,
    )
    arrays.put("doubt", posterior.doubt.left, posterior.doubt.right)
    arrays.put("mean_doubt", *posterior.mean_doubts)
    arrays.put("noise", *posterior.noises)
    if blocks := posterior.blocks:
        content["block_variance"] = blocks.variance
        arrays.put("blocks", blocks.row_blocks, blocks.col_blocks)
        arrays.put("effects", blocks.row_effects, blocks.col_effects)
    if occupied := posterior.occupied:
        content["shape"] = occupied.shape
        arrays.put("occupied", occupied.rows, occupied.cols)
    if smooth := posterior.smooth:
        content["field"] = {
            "common": _put_layer("common", smooth.common, arrays),
            "own": _put_layer("own", smooth.own, arrays),
            "strengths": [smooth.trust, smooth.typical_noise, smooth.inflation],
        }
    return content, arrays


def decode(content: dict[str, Any], arrays: Arrays, mean: LowRank) -> Posterior:
    take, sides = arrays.take, arrays.sides
    n_rows, n_cols = shape = len(mean.left), len(mean.right)
    axis = _checks.choice("units_axis", content["units_axis"], (None, 0, 1))
    n_units, knots = 1 if axis is None else shape[axis], take("knots", None)
    limits, levels = arrays["limits"].astype(np.float64), take("levels", None)
    cuts = take("cuts", None, len(levels) - 1 if content["link"] == "probit" else 0)
    if limits.shape not in ((2,), (2, n_cols)) or len(cuts) not in (0, 1, n_cols):
        raise ValueError("limits or cuts has the wrong shape")
    blocks = occupied = None
    if "block_variance" in content:
        lines = *sides("blocks", shape, np.int64), *sides("effects", shape)
        blocks = Blocks._make((*lines, float(content["block_variance"])))
    if "shape" in content:
        rows, cols = sides("occupied", (n_rows - 1, n_cols - 1), np.int64)
        occupied = Occupied(rows, cols, _checks.shape(tuple(content["shape"])))
    posterior = Posterior(
        Likelihood(
            _checks.choice("kind", content["kind"], KINDS),
            _checks.choice("link", content["link"], LINKS),
            limits,
            levels,
            cuts,
            float(content["shift"]),
            float(content["ceiling"]),
        ),
        mean,
        LowRank(take("row_doubt", n_rows, None), take("col_doubt", n_cols, None)),
        sides("mean_doubt", shape),
        sides("noise", shape),
        Population(
            take("intercepts", n_cols),
            take("loadings", n_cols, None),
            take("loading_doubts", n_cols),
            take("loading_noises", n_cols),
        ),
        Calibration(take("scores", None), knots, take("knot_factors", len(knots))),
        Units(axis, take("centres", n_units), take("scales", n_units)),
        float(content["misfit"]),
        _field(content["field"], arrays, shape) if "field" in content else None,
        blocks,
        occupied,
        bool(content["has_borrowed"]),
    )
    # Parts that do not belong together fail now, and not at their first use.
    last_row, last_col = (np.array([size - 1]) for size in posterior.shape)
    posterior.latent(last_row, last_col)
    return posterior


def _put_layer(name: str, layer: Layer | None, arrays: Arrays) -> dict[str, Any] | None:
    if layer is None:
        return None
    *parts, transposed = layer.cells
    arrays |= {f"{name}_layer_{part}": x for part, x in zip(Cells._fields, parts, strict=False)}
    return {"kernel": [*map(float, layer.kernel)], "transposed": transposed, "energy": layer.energy}


def _field(content: dict[str, Any], arrays: Arrays, shape: Shape) -> Field:
    common, own = (content[x] and _layer(x, content[x], arrays, shape) for x in ("common", "own"))
    return Field(common, own, *map(float, content["strengths"]))


def _layer(name: str, content: dict[str, Any], arrays: Arrays, shape: Shape) -> Layer:
    n_rows, n_cols = shape[::-1] if content["transposed"] else shape
    cells = Cells(
        arrays.take(f"{name}_layer_starts", None, dtype=np.int64),
        cols := arrays.take(f"{name}_layer_cols", None, dtype=np.int64),
        arrays.take(f"{name}_layer_values", len(cols), 1, dtype=np.float32),
        arrays.take(f"{name}_layer_weights", len(cols), dtype=np.float32),
        arrays.take(f"{name}_layer_row_ranks", n_rows, dtype=np.int64),
        arrays.take(f"{name}_layer_col_ranks", n_cols, dtype=np.int64),
        arrays.take(f"{name}_layer_row_positions", None),
        arrays.take(f"{name}_layer_col_positions", None),
        bool(content["transposed"]),
    )
    return Layer(cells, Kernel(*map(float, content["kernel"])), float(content["energy"]))


def from_version_1(density: float, arrays: Arrays, mean: LowRank) -> Posterior:
    """Version 1 kept a variance for each line, and no population, which is inferred here."""
    left, right, offset = mean
    shape = len(left), len(right)
    noises, doubts = arrays.sides("noise", shape), arrays.sides("doubt", shape)
    whitened = right / np.sqrt(np.maximum(noises[1] + doubts[1], np.finfo(float).tiny))[:, None]
    centre = left.mean(axis=0)
    # The fitted rows are shrunk. In the basis that whitens a typical row's precision, a prior
    # variance c leaves estimates of variance s = c² / (1 + c), so c / s = (1 + √(1 + 4 / s)) / 2.
    variances, axes = np.linalg.eigh((left - centre).T @ (left - centre) / len(left))
    root = axes * np.sqrt(variances.clip(0))
    strengths, rotation = np.linalg.eigh(density * root.T @ whitened.T @ whitened @ root)
    real = strengths > 1e-9
    root = root @ rotation[:, real] * np.sqrt((1 + np.sqrt(1 + 4 / strengths[real])) / 2)
    return Posterior(
        Likelihood(),
        mean,
        LowRank.of_sum(*doubts),
        doubts,  # a line's mean is no more doubtful than its cells
        noises,
        Population(offset + right @ centre, right @ root, doubts[1], noises[1]),
        Calibration(arrays.take("scores", None)),
    )
