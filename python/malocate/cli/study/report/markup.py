"""Pieces of HTML. Whatever is put into a template is escaped, unless it is `Html` itself."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from string.templatelib import Template

import numpy as np

from ...output import format_value

# A longer table is folded after this many lines.
SHOWN_LINES = 25


class Html(str):
    __slots__ = ()


def html(template: Template) -> Html:
    return Html(
        "".join(
            part if isinstance(part, str) else _rendered(part.value, part.format_spec)
            for part in template
        )
    )


def joined(parts: Iterable[object]) -> Html:
    return Html("\n".join(map(_rendered, parts)))


def remark(text: str) -> Html:
    return html(t'<p class="remark">{text}</p>')


def lead(text: str) -> Html:
    return html(t'<p class="lead">{text}</p>')


def section(title: str, *parts: object) -> Html:
    return html(t"<section><h2>{title}</h2>\n{joined(parts)}</section>")


@dataclass(frozen=True)
class Scale:
    """The common axis of a column of bars."""

    low: float
    high: float
    style: str

    @classmethod
    def covering(cls, numbers: Iterable[float], style: str) -> Scale:
        finite = [number for number in numbers if math.isfinite(number)] or [0.0]
        return cls(min(finite), max(finite), style)

    def heading(self) -> Html:
        low, high = (format(end, self.style) for end in (self.low, self.high))
        return html(t'<div class="ends"><span>{low}</span><span>{high}</span></div>')

    def bar(self, estimate: float, low: float, high: float, other: float = math.nan) -> Html:
        """A line from `low` to `high`, a dot at the estimate, and a stroke at `other`."""
        start = self._place(-math.inf if math.isnan(low) else low)
        width = self._place(math.inf if math.isnan(high) else high) - start
        marks = [html(t'<i style="left:{start:.1f}%;width:{width:.1f}%"></i>')]
        for tag, number in (("u", other), ("b", estimate)):
            if math.isfinite(number):
                marks.append(html(t'<{tag} style="left:{self._place(number):.1f}%"></{tag}>'))
        return html(t'<div class="bar">{joined(marks)}</div>')

    def _place(self, number: float) -> float:
        span = self.high - self.low
        return float(np.clip(100 * (number - self.low) / span, 0, 100)) if span else 50.0


class Label(str):
    """A user's text, which is set to the left."""

    __slots__ = ()


def table(records: Sequence[Mapping[str, object]], shown: int = SHOWN_LINES) -> Html:
    """Records under their keys. Those past the first `shown` are folded away."""
    if not records:
        return Html()
    if len(records) > shown:
        return joined([table(records[:shown], shown), folded(records[shown:], "more")])
    kinds = [
        "chart" if isinstance(key, Html) else "label" if isinstance(cell, Label) else "number"
        for key, cell in records[0].items()
    ]

    def line(tag: str, cells: Iterable[object]) -> Html:
        texts = (cell if isinstance(cell, Html) else format_value(cell) for cell in cells)
        return html(t"<tr>{joined(map(partial(_cell, tag), kinds, texts, strict=True))}</tr>")

    head = line(
        "th", (key if isinstance(key, Html) else key.replace("_", " ") for key in records[0])
    )
    body = joined(line("td", record.values()) for record in records)
    return html(
        t'<div class="scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    )


def folded(records: Sequence[Mapping[str, object]], word: str = "in order") -> Html:
    summary, whole = f"{len(records):,} {word}", table(records, len(records))
    return html(t"<details><summary>{summary}</summary>{whole}</details>")


def labelled(records: Iterable[Mapping[str, object]]) -> list[dict[str, object]]:
    """With the names of markets, rows and columns marked as labels."""
    names = {"market", "row", "col"}
    return [{key: Label(x) if key in names else x for key, x in r.items()} for r in records]


def figure(number: float, style: str) -> str:
    return format(number, style) if math.isfinite(number) else "-"


def _cell(tag: str, kind: str, content: str) -> Html:
    # A label has a box of its own, which is wrapped only if it is long.
    inner = html(t"<span>{content}</span>") if kind == "label" else content
    return html(t'<{tag} class="{kind}">{inner}</{tag}>')


def _rendered(value: object, style: str = "") -> str:
    return value if isinstance(value, Html) else escape(format(value, style))
