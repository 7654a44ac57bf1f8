"""How a Completion describes itself: in one line, in warnings, and in a notebook."""

import html
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .completion import Completion

#: The corner of the estimate that a notebook shows, and the wild values that a remark names.
_ROWS_SHOWN, _COLS_SHOWN, _WILD_NAMED = 6, 8, 3
_CONFIDENCE = 0.9


def facts(fit: Completion) -> list[str]:
    found = [f"{fit.shape[0]:,}×{fit.shape[1]:,}", f"rank {fit.rank}"]
    if fit.kind != "real":
        found.append(fit.kind)
    if fit.symmetric:
        found.append("symmetric")
    if fit.noise_variance is not None:
        found.append(f"noise deviation {fit.noise_variance**0.5:.3g}")
    if fit.degrees_of_freedom is not None:
        found.append(f"{fit.degrees_of_freedom:,.0f} degrees of freedom")
    if fit.value_range is not None:
        found.append("values from {:g} to {:g}".format(*fit.value_range))
    if own := fit.own_cells:
        what = "cells with their own estimates" if own.variances.any() else "exact cells"
        found.append(f"{len(own.keys):,} {what}")
    if fit.wild:
        found.append(f"{len(fit.wild):,} wild value{'s' * (len(fit.wild) > 1)} left out")
    if fit.unlinked_share:
        found.append(f"{fit.unlinked_share:.0%} of the cells unlinked")
    if fit.gap is not None:
        found.append(f"duality gap {fit.gap:.1e}")
    if not fit.converged:
        found.append("not converged")
    return found


def remarks(fit: Completion) -> list[str]:
    """What the user should know of the data. Each follows the data's name in a sentence."""
    found = []
    if wild := fit.wild:
        _, first, counts = np.unique(wild.values, return_index=True, return_counts=True)
        named = []
        for at in np.argsort(-counts, kind="stable")[:_WILD_NAMED]:
            row, col = _label(fit, 0, wild.rows[first[at]]), _label(fit, 1, wild.cols[first[at]])
            where = f"in {counts[at]:,} cells" if counts[at] > 1 else f"at ({row!r}, {col!r})"
            named.append(f"{wild.values[first[at]]:.10g} {where}")
        named += ["more"] * (len(first) > _WILD_NAMED)
        found.append(
            f"holds values far from all the others, which were left out: {', '.join(named)}"
        )
    if fit.unlinked_share:
        found.append(
            f"falls into blocks that no row or column links. The {fit.unlinked_share:.0%} of the "
            "cells that lie between blocks are predicted from row and column means alone; "
            "observe some of them"
        )
    return found


def as_html(fit: Completion) -> str:
    rows, cols = (
        np.arange(min(fit.shape[0], _ROWS_SHOWN)),
        np.arange(min(fit.shape[1], _COLS_SHOWN)),
    )
    cells = np.char.mod("%.4g", fit.predict(rows[:, None], cols)).astype(object)
    caption = "The first estimates"
    if fit.posterior:
        low, high = (np.char.mod("%.3g", x) for x in fit.interval(rows[:, None], cols, _CONFIDENCE))
        cells += "<br><small>" + low.astype(object) + " to " + high.astype(object) + "</small>"
        caption += f", with {_CONFIDENCE:.0%} intervals for a new observation"

    def heading(side: int, line: np.integer) -> str:
        return f"<th>{html.escape(str(_label(fit, side, line)))}</th>"

    lines = ["<th></th>" + "".join(heading(1, col) for col in cols)]
    lines += [heading(0, row) + "".join(f"<td>{x}</td>" for x in cells[row]) for row in rows]
    return (
        f"<p><b>Completion</b>: {html.escape(', '.join(facts(fit)))}.</p>"
        + "".join(f"<p>The data {html.escape(remark)}.</p>" for remark in remarks(fit))
        + f"<table><caption>{caption}</caption><tr>{'</tr><tr>'.join(lines)}</tr></table>"
    )


def _label(fit: Completion, side: int, line: np.integer) -> object:
    labels = (fit.row_labels, fit.col_labels)[side]
    return labels[line] if labels else int(line)
