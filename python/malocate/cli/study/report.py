"""`malocate study report`: one HTML page that needs no other file and runs no script."""

import argparse
import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

import numpy as np

from ... import __version__
from ..._atomic import replacing
from ...allocation import MarketResult, Result
from ..arguments import Commands, check_output
from ..output import format_value
from .common import acknowledge, add_step, open_study
from .status import add_target_option, remarks, status_records

_MOST_PICTURES = 24
_PICTURE_SIDE = 200


def register(commands: Commands) -> None:
    parser = add_step(commands, "report", run, "write one HTML page with plots", computes=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html")
    add_target_option(parser)


def run(args: argparse.Namespace) -> None:
    check_output(args.output, (".html", ".htm"), inputs=[args.study])
    study = open_study(args)
    result = study.result(progress=args.progress)
    statuses = study.status(args.target, refit=False)
    settings = study.snapshot().settings
    history = _history(result)
    fitted = [outcome for outcome in result.values() if len(outcome.observations)]
    fitted.sort(key=lambda outcome: -outcome.error.estimate)
    worst = max((status.error for status in statuses), key=lambda error: error.estimate)
    totals = {
        f"of {result.budget:,.10g} spent": f"{result.spent:,.10g}",
        "answers": format_value(sum(status.answered for status in statuses)),
        "pending": format_value(sum(status.pending for status in statuses)),
        "largest error": format_value(worst.shown_estimate),
    }
    target = args.target or settings.target_error
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = Template(template).substitute(
        title=escape(args.study.stem),
        totals="".join(f"<li><b>{value}</b> {label}</li>" for label, value in totals.items()),
        table=_table(status_records(statuses)),
        remarks="<br>".join(map(escape, remarks(statuses, target))),
        history=history,
        shown=f"{min(len(fitted), _MOST_PICTURES):,} of {len(result):,}",
        pictures="\n".join(map(_picture, fitted[:_MOST_PICTURES])),
        settings=escape(
            f"Strategy {settings.strategy}, design {settings.design}, method {settings.method}, "
            f"loss {settings.loss} with p = {settings.p:g}. Written by malocate {__version__}."
        ),
    )
    with replacing(args.output) as file:
        file.write(page.encode(errors="replace"))
    acknowledge(args, f"wrote {args.output}", output=str(args.output))


def _table(records: Sequence[Mapping[str, object]]) -> str:
    head = "".join(f"<th>{key.replace('_', ' ')}</th>" for key in records[0])
    rows = ("".join(f"<td>{escape(format_value(v))}</td>" for v in r.values()) for r in records)
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>"


def _history(result: Result) -> str:
    figure, drawing = result.plot(), io.BytesIO()
    import matplotlib

    # The browser sets the text, in fonts that have the glyphs which matplotlib's own may lack.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return _image("svg+xml", drawing, "Error and samples against the budget spent, by market")


def _picture(outcome: MarketResult) -> str:
    from matplotlib.image import imsave

    market, error = outcome.market, outcome.error
    rows, cols = (np.arange(0, side, math.ceil(side / _PICTURE_SIDE)) for side in market.shape)
    values = outcome.completion.predict(rows[:, None], cols)
    low, high = np.quantile(values, [0.01, 0.99])
    if market.measurable is not None:
        values = np.where(market.measurable[np.ix_(rows, cols)], values, np.nan)
    drawing = io.BytesIO()
    imsave(drawing, values, vmin=low, vmax=high, cmap="viridis", format="png")
    return (
        f"<figure>{_image('png', drawing, f'The completed table of {market.name}')}"
        f'<div class="scale"><span>{format_value(low)}</span><i></i>'
        f"<span>{format_value(high)}</span></div>"
        f"<figcaption><b>{escape(market.name)}</b> {market.shape[0]:,}×{market.shape[1]:,}, "
        f"error {format_value(error.shown_estimate)}</figcaption></figure>"
    )


def _image(kind: str, drawing: io.BytesIO, description: str) -> str:
    content = base64.b64encode(drawing.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{content}">'
