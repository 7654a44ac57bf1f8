"""The TOML file of a study. Its keys are the arguments of `Study.create` and `Market`."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ... import _checks
from ..._types import Indices, Labels, Mask
from ...allocation import Market
from ...files import ReadOptions, read_table
from ...files.labels import as_text, read_label
from ...files.matrices import label_texts
from .common import suggestion

_OPTIONS = ("budget", "p", "loss", "strategy", "design", "method", "target_error", "seed")
_MARKET_KEYS = (*(field.name for field in fields(Market)), "like")
_LABELS = ("row_labels", "col_labels")


def read_config(path: Path) -> tuple[list[Market], dict[str, Any]]:
    """The markets, and the other arguments of `Study.create`."""
    with blaming(path):
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _refuse_unknown(content, (*_OPTIONS, "defaults", "market"))
        defaults, entries = content.pop("defaults", {}), content.pop("market", None)
        if not isinstance(entries, list) or not entries:
            raise ValueError("it needs at least one [[market]] section")
        for entry in (defaults, *entries):
            _refuse_unknown(entry, _MARKET_KEYS)
        markets = [m for entry in entries for m in _markets(defaults | entry, path.parent)]
    if "seed" in content:
        content["random_state"] = content.pop("seed")
    if content.get("p") == "inf":
        content["p"] = np.inf
    return markets, content


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise ValueError(f"{path}, or a file that it names, is not UTF-8 text") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def _refuse_unknown(section: object, known: Collection[str]) -> None:
    if not isinstance(section, dict):
        raise TypeError(f"expected a section of keys, not {section!r}")
    for key in section:
        if key not in known:
            hint = suggestion(key, known) or f"; the keys here are {', '.join(known)}"
            raise ValueError(f"unknown key {key!r}{hint}")


def _markets(entry: dict[str, Any], folder: Path) -> list[Market]:
    """One market or, with `like`, one for each in that table, of the same shape and labels."""
    if "like" not in entry:
        return [_market(entry, folder)]
    like = entry.pop("like")
    like = {"file": like} if isinstance(like, str) else like
    _refuse_unknown(like, ("file", *(field.name for field in fields(ReadOptions))))
    if "file" not in like:
        raise ValueError("like needs a file")
    table = read_table(folder / like["file"], ReadOptions.of(like))
    return [
        _market({"name": name} | {k: getattr(data, k) for k in ("shape", *_LABELS)} | entry, folder)
        for name, data in table.markets.items()
    ]


def _market(entry: dict[str, Any], folder: Path) -> Market:
    if "name" not in entry:
        raise ValueError("a [[market]] has no name")
    name = entry["name"] = as_text(entry["name"])
    for key in _LABELS:
        entry[key] = _labels(key, entry.get(key), folder)
    if entry.get("symmetric"):
        entry["col_labels"] = entry["col_labels"] or entry["row_labels"]
    if "shape" not in entry:
        if not all(entry[key] for key in _LABELS):
            raise ValueError(f"market {name!r} needs a shape, or row_labels and col_labels")
        entry["shape"] = [len(entry[key]) for key in _LABELS]
    if isinstance(entry.get("measurable"), str):
        entry["measurable"] = _mask(entry, folder)
    return Market(**entry)


def _labels(key: str, given: object, folder: Path) -> list[str] | None:
    """From a list, or from the file of that name with a label on each line."""
    if given is None:
        return None
    if isinstance(given, str):
        lines = (folder / given).read_text(encoding="utf-8-sig").splitlines()
        return [read_label(line) for line in lines if line.strip()]
    if not isinstance(given, list | tuple):
        raise TypeError(f"{key} must be a list or the name of a file, not {given!r}")
    return [as_text(label) for label in given]


def _mask(entry: dict[str, Any], folder: Path) -> Mask:
    """All but the diagonal, or the cells that are neither empty nor 0 in a wide table."""
    given, shape = entry["measurable"], _checks.shape(entry["shape"])
    if given == "off-diagonal":
        return ~np.eye(*_checks.dense_size("measurable", shape), dtype=bool)
    data = next(iter(read_table(folder / given, ReadOptions(layout="wide")).markets.values()))
    if data.shape != shape:
        raise ValueError(f"{given} has the shape {data.shape}, but its market has {shape}")
    rows = _positions(given, "row", data.row_labels, label_texts(entry["row_labels"], shape[0]))
    cols = _positions(given, "column", data.col_labels, label_texts(entry["col_labels"], shape[1]))
    mask = np.zeros(_checks.dense_size("measurable", shape), bool)
    mask[rows[data.rows], cols[data.cols]] = data.values != 0
    return mask


def _positions(file: str, line: str, labels: Labels | None, in_market: list[str]) -> Indices:
    """Where a mask's rows or columns lie in the market: by label, or in order if it has none."""
    if labels is None:
        return np.arange(len(in_market))
    known = {label: position for position, label in enumerate(in_market)}
    if unknown := [label for label in labels if label not in known]:
        hint = suggestion(unknown[0], known)
        raise ValueError(f"{file}: the market has no {line} {unknown[0]!r}{hint}")
    return np.array([known[label] for label in labels])
