"""`malocate study tell`: records filled-in sheets, and blames each fault on its line."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ... import Market, Study, StudyFileError
from ..._types import Floats, Mask
from ...files import ReadOptions
from ...files.reading import check_range
from ..arguments import Commands, add_reader_options
from ..matching import MarketsByName
from ..output import ConflictError, counted, note
from .answers import AnswerReader, Answers
from .common import acknowledge, add_step, open_study
from .corrections import Record, name_suspects, suspect_records

# Spreadsheets keep 15 digits, so an answer that passed through one may differ by this share.
_ROUNDING = 1e-14


def register(commands: Commands) -> None:
    parser = add_step(commands, "tell", run, "record the answers to what was asked")
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="sheets from ask, or labelled tables")
    add("--close", action="store_true", help="blank answers will never come")
    add("--correct", action="store_true", help="replace the recorded answers that differ")
    add("--to", metavar="MARKET", help="for a labelled table without a market column")
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    study = open_study(args)
    markets = MarketsByName(study.markets)
    requests = {request.id: request for request in study.requests()}
    reader = AnswerReader(markets, requests, ReadOptions.of(vars(args)), args.to)
    told = _Told(args.correct)
    for path in args.files:
        for answers in reader.read(path):
            told.merge(answers, markets[answers.request.market])

    stored = {number: requests[number].values for number in told.values}
    filled = {n: np.where(np.isnan(old), told.values[n], old) for n, old in stored.items()}
    study.tell_all(filled, close=args.close)
    changed = [(n, k) for n in stored for k in np.flatnonzero(abs(told.values[n] - stored[n]) > 0)]
    for number, item in changed:
        study.correct(number, int(item), float(told.values[number][item]))

    blank = sum(int(np.isnan(values).sum()) for values in filled.values())
    new = sum(int(np.isnan(values).sum()) for values in stored.values()) - blank
    counts = {"new": new, "known": told.given - new - len(changed), "unanswered": blank}
    message = f"recorded {counted(new, 'new answer')}; {counts['known']:,} known, "
    if args.correct:
        counts["corrected"] = len(changed)
        message += f"{len(changed):,} corrected, "
    message += f"{blank:,} {'given up' if args.close else 'still blank'}"
    suspects = [record for record in _suspects(study) if record["request"] in stored]
    acknowledge(args, message, **counts, suspects=suspects)
    name_suspects(suspects)


def _suspects(study: Study) -> list[Record]:
    """The answers are recorded by now, so a damaged fit must not make the command fail."""
    try:
        return suspect_records(study)
    except StudyFileError as error:
        note(f"the answers were not checked for typos: {error}")
        return []


@dataclass
class _Told:
    """Each request's answers, as the study and the files read so far have them."""

    corrects: bool
    values: dict[int, Floats] = field(default_factory=dict)
    #: How many values the files hold.
    given: int = 0

    def merge(self, answers: Answers, market: Market) -> None:
        request, given = answers.request, ~np.isnan(answers.values)
        if request.status == "cancelled":
            if given.any():
                raise ConflictError(
                    f"{answers.where(int(np.argmax(given)))}: request {request.id} was cancelled; "
                    "record its answers with 'malocate study add'"
                )
            return
        self.given += int(given.sum())
        if not self.corrects:
            given &= ~_were_corrected(answers)
        check_range(np.where(given, answers.values, np.nan), market.value_range, answers.where)
        lines = np.flatnonzero(given)
        items, values = answers.items[lines], answers.values[lines]
        merged = self.values.setdefault(request.id, request.values.copy())
        fresh = np.isnan(merged[items])
        if self.corrects:
            fresh |= (merged[items] == request.values[items]) & ~_agree(merged[items], values)
        merged[items[fresh][::-1]] = values[fresh][::-1]  # of repeated lines, the first counts
        if len(clashes := np.flatnonzero(~_agree(merged[items], values))):
            at = clashes[0]
            is_recorded = merged[items[at]] == request.values[items[at]]
            raise ConflictError(
                f"{answers.where(int(lines[at]))}: {values[at]} conflicts with the earlier answer "
                f"{merged[items[at]]}{'; --correct replaces it' if is_recorded else ''}"
            )


def _were_corrected(answers: Answers) -> Mask:
    """Marks the values that were replaced or withdrawn. An old sheet must not bring them back."""
    replaced = np.zeros(len(answers.items), bool)
    for correction in answers.request.corrections:
        at = np.flatnonzero(answers.items == correction.item)
        replaced[at] |= _agree(answers.values[at], correction.old)
    return replaced


def _agree(first: Floats, second: Floats | float) -> Mask:
    return np.isclose(first, second, rtol=_ROUNDING, atol=0)
