"""`malocate study report`: one HTML page that needs no other file and runs no script."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from string import Template

import numpy as np

from .... import DataWarning, MarketStatus, Study, __version__
from ...._atomic import replacing
from ....model.api import METHODS
from ...arguments import Commands, check_output
from ...comparison import check_plot
from ...matching import line_labels
from ...output import counted
from ..common import acknowledge, add_step, open_study
from ..corrections import Record, correction_records, in_full, suspect_records
from ..status import add_target_option, remarks, status_records
from .answer import answer
from .contest import contest
from .markup import Html, html, joined, labelled, remark, section, table
from .pictures import pictures, progress

# So few rows were the subject of the study, as new models are, and stand out on the page.
_FEW_ROWS = 10


def register(commands: Commands) -> None:
    summary = "write one HTML page that answers the study's goal"
    parser = add_step(commands, "report", run, summary, computes=True)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.html")
    add_target_option(parser)


def run(args: argparse.Namespace) -> None:
    check_output(args.output, (".html", ".htm"), inputs=[args.study])
    check_plot(args.output)
    study = open_study(args)
    result, options = study.result(progress=args.progress), study.options
    statuses = study.status(args.target, refit=False)
    suspects, subjects = suspect_records(study), _subjects(study)
    method = options.method if options.method in METHODS else "auto"
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        compared = contest(
            result, study.suspects(), share=options.share, method=method, n_threads=args.threads
        )

    accounts = table(labelled(status_records(statuses)))
    notes = remark(" ".join(remarks(statuses, args.target or options.target_error)))
    settings = (
        f"Goal {options.goal}, strategy {options.strategy}, design {options.design}, method "
        f"{options.method}, loss {options.loss} with p = {options.p:g}. "
        f"Written by malocate {__version__}."
    )
    body = [
        _totals(study, statuses, len(suspects)),
        answer(result, subjects),
        compared,
        _suspects(suspects, correction_records(study)),
        pictures(result, subjects),
        section("Spending and the error of single cells", accounts, notes),
        progress(result),
        remark(settings),
    ]
    frame = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    page = frame.substitute(title=html(t"{args.study.stem}"), body=joined(body))
    with replacing(args.output) as file:
        file.write(page.encode(errors="replace"))
    acknowledge(args, f"wrote {args.output}", output=str(args.output))


def _totals(study: Study, statuses: Sequence[MarketStatus], suspects: int) -> Html:
    facts = [
        counted(len(statuses), "market"),
        f"{study.spent:,.10g} of {study.budget:,.10g} spent",
        counted(sum(status.answered for status in statuses), "answer"),
    ]
    others = {
        "pending": sum(status.pending for status in statuses),
        "supplied": sum(status.supplied for status in statuses),
        "suspect": suspects,
    }
    facts += [f"{count:,} {word}" for word, count in others.items() if count]
    return html(t'<p class="totals">{" · ".join(facts)}</p>')


def _subjects(study: Study) -> dict[str, set[str]]:
    """By market, the labels of the rows that were asked about, if they are few among many."""
    labels = {name: line_labels(market, 0) for name, market in study.markets.items()}
    rows: dict[str, set[str]] = {name: set() for name in labels}
    for request in study.requests():
        answered = np.unique(request.rows[~np.isnan(request.values)])
        rows[request.market].update(labels[request.market][row] for row in answered)
    count = len(set().union(*rows.values()))
    is_about_few = count <= _FEW_ROWS and any(len(x) > count for x in labels.values())
    return rows if is_about_few else {name: set() for name in rows}


def _suspects(found: list[Record], mended: list[Record]) -> Html:
    parts = [html(t"<p>No answer looks mistyped.</p>")]
    if found:
        advice = (
            "The score is an answer's distance from what was expected, in standard deviations. "
            "Check each against its source; 'malocate study correct' replaces or withdraws it."
        )
        parts = [table(labelled(in_full(found, "value"))), remark(advice)]
    if mended:
        parts += [html(t"<h3>Corrected</h3>"), table(labelled(in_full(mended, "old", "new")))]
    return section("Suspect answers", *parts)
