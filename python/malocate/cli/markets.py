"""Markets from their descriptions: a TOML file's sections, or a command's options.

The keys are the arguments of `Market` and `Axis`. Where Python takes an array or a frame, a
description names a file, which is matched by label.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import Axis, Market, Observations, _checks
from .._types import Indices
from ..data.labels import listed, places
from ..files import Lines, Table, read_labels
from ..files.labels import as_text
from ..files.matrices import label_texts
from .matching import LINES, line_labels, measurements, placed, suggestion
from .output import counted, note
from .sources import LinesFile, Sources, refuse_unknown

_SIDES = ("row", "col")
_TERMS = (
    "value_range",
    "weight",
    "cost",
    "repeatable",
    "noise_variance",
    "symmetric",
    "kind",
    "one_visit",
    "askable",
)
_TABLES = ("like", "data")
#: In the order in which they supply labels.
_ASPECTS = ("labels", "features", "positions", "limit")
_LINE_KEYS = tuple(f"{side}_{aspect}" for side in _SIDES for aspect in _ASPECTS)
_MASKS = ("measurable", "required")
MARKET_KEYS = ("name", "shape", *_TERMS, *_TABLES, *_LINE_KEYS, *_MASKS)


@dataclass
class _Draft:
    """One market's description, with its own part of each file."""

    name: str
    entry: dict[str, Any]
    tables: dict[str, tuple[Table, str]] = field(default_factory=dict)
    lines: dict[str, Lines] = field(default_factory=dict)
    #: For rows and columns: the labels, or only their number.
    sides: list[list[str] | int] = field(default_factory=list)

    def texts(self, side: int) -> list[str]:
        given = self.sides[side]
        return label_texts(None, given) if isinstance(given, int) else given


def build_markets(
    entries: Sequence[dict[str, Any]], sources: Sources
) -> tuple[list[Market], dict[str, Observations]]:
    """The markets, and the values in their `data`."""
    files = [_files(entry, sources) for entry in entries]
    drafts = [d for entry, own in zip(entries, files, strict=True) for d in _drafts(entry, own)]
    for draft in drafts:
        _find_sides(draft, sources)
    uses = Counter(draft.tables["data"] for draft in drafts if "data" in draft.tables)
    for key, file in dict.fromkeys(item for own in files for item in own.items()):
        if isinstance(file, LinesFile):
            _settle_unmatched(key, file, drafts)
        elif key == "data":
            _require_one_market_each(file, {x: uses[file, x] for x in file.markets}, drafts)

    axes: dict[object, Axis] = {}
    markets = [_market(draft, axes, sources) for draft in drafts]
    data = {
        market.name: measurements(*draft.tables["data"], market)
        for draft, market in zip(drafts, markets, strict=True)
        if "data" in draft.tables
    }
    return markets, data


def entry_of(name: str, table: Table) -> dict[str, Any]:
    """The description of the market that is the only one in `table`."""
    own = replace(table, market_name=None)
    return {"name": name, "like": own, "data": own}


def _files(entry: dict[str, Any], sources: Sources) -> dict[str, Table | LinesFile]:
    files: dict[str, Table | LinesFile] = {}
    for key in (key for key in (*_TABLES, *_LINE_KEYS) if key in entry):
        given = entry[key]
        if key in _TABLES:
            files[key] = sources.table(key, given)
        elif isinstance(given, dict) or (isinstance(given, str) and not key.endswith("_labels")):
            files[key] = sources.lines(key, given)
    return files


def _parts(file: Table | LinesFile) -> Collection[str]:
    return file.markets if isinstance(file, Table) else file.parts


def _drafts(entry: dict[str, Any], files: dict[str, Table | LinesFile]) -> Iterator[_Draft]:
    """The market of that name or, without one, those of the first file that names markets."""
    split = (file for file in files.values() if isinstance(file, Table) or file.market_name)
    if "name" in entry:
        names = [as_text(entry["name"])]
    elif first := next(split, None):
        names = list(_parts(first))
    else:
        raise ValueError("a [[market]] has no name")
    for name in names:
        draft = _Draft(name, entry)
        for key, file in files.items():
            parts = _parts(file)
            is_whole = file.market_name is None or (key == "like" and len(parts) == 1)
            if (part := next(iter(parts)) if is_whole else name) not in parts:
                if key == "data":
                    continue
                raise ValueError(f"{file.path} has no market {name!r}{suggestion(name, parts)}")
            if isinstance(file, LinesFile):
                draft.lines[key] = file.parts[part]
                continue
            draft.tables[key] = file, part
            if part in file.features:
                if "row_features" in entry:
                    raise ValueError(f"{file.path} has features of its rows; give them only once")
                draft.lines["row_features"] = file.features[part]
        yield draft


def _find_sides(draft: _Draft, sources: Sources) -> None:
    entry = draft.entry
    shape = _checks.shape(entry["shape"]) if "shape" in entry else None

    def of_table(key: str, side: int) -> list[str] | int | None:
        if key not in draft.tables:
            return None
        table, part = draft.tables[key]
        data = table.markets[part]
        return list((data.row_labels, data.col_labels)[side] or ()) or data.shape[side]

    for side, prefix in enumerate(_SIDES):
        key = f"{prefix}_labels"
        files = (draft.lines.get(f"{prefix}_{aspect}") for aspect in _ASPECTS)
        described = next((list(lines.labels) for lines in files if lines), None)
        found: list[str] | int | None
        if key in entry:
            found = described if key in draft.lines else _listed(key, entry[key], sources)
        elif side and entry.get("symmetric"):
            found = draft.sides[0]
        else:
            found = of_table("like", side) or described or (shape and shape[side])
            found = found or of_table("data", side)
        if not found:
            raise ValueError(f"market {draft.name!r} needs a shape, or row_labels and col_labels")
        draft.sides.append(found)
        if shape and (size := len(draft.texts(side))) != shape[side]:
            raise ValueError(
                f"market {draft.name!r} has {size:,} {LINES[side]}s, but its shape is {shape}"
            )


def _listed(key: str, given: object, sources: Sources) -> list[str]:
    if isinstance(given, str):
        return read_labels(sources.folder / given)
    if not isinstance(given, list):
        raise TypeError(f"{key} must be a list or the name of a file, not {given!r}")
    return [as_text(label) for label in given]


def _settle_unmatched(key: str, file: LinesFile, drafts: Sequence[_Draft]) -> None:
    """Deals with lines that none of the file's markets has, and points out those that it lacks."""
    side = _SIDES.index(key[:3])
    users = defaultdict(list)
    for draft in drafts:
        users[draft.lines.get(key)].append(draft)
    for lines in file.parts.values():
        known = dict.fromkeys(label for draft in users[lines] for label in draft.texts(side))
        extra = [label for label in lines.labels if label not in known] if known else []
        if extra and file.unmatched == "refuse":
            raise ValueError(
                f"{file.path} has {counted(len(extra), 'line')} for no {LINES[side]}: "
                f"{listed(extra)}{suggestion(extra[0], known).rstrip('?')}; correct the labels, "
                "or set unmatched to skip or add"
            )
        if extra and file.unmatched == "add":
            for draft in users[lines]:
                draft.sides[side] = draft.texts(side) + extra
        lacking = [label for label in known if label not in lines.places]
        if lacking and (not key.endswith("features") or len(lacking) == len(known)):
            raise ValueError(f"{file.path} has no line for {listed(lacking)}")
        if lacking:
            note(f"{file.path} has no line for {listed(lacking)}, whose features count as unknown")


def _require_one_market_each(table: Table, uses: dict[str, int], drafts: Sequence[_Draft]) -> None:
    if lost := [part for part, count in uses.items() if not count]:
        hint = suggestion(lost[0], [draft.name for draft in drafts])
        raise ValueError(f"{table.path} has values for {lost[0]!r}, which is no market{hint}")
    if max(uses.values()) > 1:
        raise ValueError(f"{table.path} has no market column, so it is the data of one market only")


def _market(draft: _Draft, axes: dict[object, Axis], sources: Sources) -> Market:
    entry = draft.entry
    rows, cols = (_axis(draft, side, axes) for side in (0, 1))
    if entry.get("symmetric") and draft.sides[0] == draft.sides[1] and cols.features is None:
        cols = rows
    limits = {f"{prefix}_limit": _limit(draft, side) for side, prefix in enumerate(_SIDES)}
    terms = {key: entry[key] for key in _TERMS if key in entry}
    market = Market(draft.name, (rows, cols), **terms, **limits)
    for key in _MASKS:
        if key in entry:
            market = replace(market, **{key: _mask(key, entry[key], market, sources)})
    return market


def _axis(draft: _Draft, side: int, axes: dict[object, Axis]) -> Axis:
    """Markets that are described alike get one object, so that its features are kept once."""
    keys = [f"{_SIDES[side]}_{aspect}" for aspect in ("features", "positions")]
    given = draft.sides[side]
    owner = draft.name, side  # lines without labels are not the same as another market's
    known = (
        owner if isinstance(given, int) else tuple(given),
        *(draft.lines.get(key) or repr(draft.entry.get(key)) for key in keys),
    )
    if known not in axes:
        described = (
            draft.lines[key].of(draft.texts(side)) if key in draft.lines else draft.entry.get(key)
            for key in keys
        )
        try:
            axes[known] = Axis(given, *described)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the {LINES[side]}s of market {draft.name!r}: {error}") from None
    return axes[known]


def _limit(draft: _Draft, side: int) -> Any:
    key = f"{_SIDES[side]}_limit"
    if (lines := draft.lines.get(key)) is None:
        return draft.entry.get(key)
    table = lines.of(draft.texts(side))
    names = [str(name).casefold() for name in table.names]
    named = [at for at, name in enumerate(names) if name in {"limit", "capacity", key}]
    if len(names) != 1 and len(named) != 1:
        raise ValueError(
            f"{lines.path} needs one column of limits; call it limit or capacity, or name it with "
            f'{{ file = "{lines.path.name}", value = "..." }}'
        )
    column = named[0] if named else 0
    limits = table.values[:, column]
    if (wrong := (limits != limits.round()) | (limits < 0) | (column in table.levels)).any():
        label = draft.texts(side)[int(np.argmax(wrong))]
        raise ValueError(f"{lines.path}: the limit of {label!r} must be a whole number from 0")
    return limits.astype(np.int64)


def _mask(key: str, given: Any, market: Market, sources: Sources) -> Any:
    """All but the diagonal, whole rows and columns, or a table's cells that are not empty or 0."""
    if not isinstance(given, str | dict):
        return given
    mask = np.zeros(_checks.dense_size(key, market.shape), bool)
    if given == "off-diagonal":
        return ~np.eye(*market.shape, dtype=bool)
    if isinstance(given, dict) and "file" not in given:
        refuse_unknown(given, ("rows", "cols", "file"))
        mask[_whole_lines(given, "rows", market, sources)] = True
        mask[:, _whole_lines(given, "cols", market, sources)] = True
        return mask if market.measurable is None else mask & market.measurable
    table = sources.table(key, given, layout="wide")
    part = market.name if table.market_name else next(iter(table.markets))
    if part not in table.markets:
        raise ValueError(f"{table.path} has no market {part!r}{suggestion(part, table.markets)}")
    data, shape = placed(table, part, market), table.markets[part].shape
    # A row that a matrix has lost must not be barred in silence.
    if key == "measurable" and isinstance(given, str) and shape != market.shape:
        raise ValueError(f"{given} has the shape {shape}, but its market has {market.shape}")
    mask[data.rows, data.cols] = data.values != 0
    return mask


def _whole_lines(given: dict[str, Any], key: str, market: Market, sources: Sources) -> Indices:
    side = ("rows", "cols").index(key)
    wanted, known = _listed(key, given.get(key, []), sources), line_labels(market, side)
    if (lines := places(wanted, known)).min(initial=0) < 0:
        label = wanted[int(np.argmin(lines))]
        hint = suggestion(label, known)
        raise ValueError(f"market {market.name!r} has no {LINES[side]} {label!r}{hint}")
    return lines
