"""Matrix Market files. SciPy's reader stops at what it cannot parse, and reads 1,5 as 1."""

import io
import re
from pathlib import Path

import numpy as np

from .. import _checks
from .._types import Floats, Indices, Shape
from ..data.observations import Observations
from .text import read_text

_HEAD = re.compile(
    r"""\s*%%?MatrixMarket \s+ matrix \s+ (coordinate|array) \s+ (\w+) \s+ ([\w-]+) [^\n]*\n
        (?: \s*%[^\n]*\n )* \s* (\d+ (?:[ \t]+\d+){1,2}) [ \t]* (?:\n|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[dDeE][-+]?\d+)?"
_FIELDS = ("real", "double", "integer", "pattern")
#: The factor from an entry to its mirror image.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def read_matrix_market(path: Path) -> tuple[Observations, bool]:
    """The entries, their mirror images included, and whether the file is declared symmetric."""
    text = read_text(path)
    try:
        return _parse(text, str(path))
    except ValueError as error:
        raise ValueError(f"{path} is not a readable Matrix Market file: {error}") from None


def _parse(text: str, name: str) -> tuple[Observations, bool]:
    if not (head := _HEAD.match(text)):
        raise ValueError("it must open with %%MatrixMarket matrix, its form, and then its size")
    layout, field, symmetry, size = (part.lower() for part in head.groups())
    _checks.choice("its field", field, _FIELDS)
    mirror = _MIRRORS[_checks.choice("its symmetry", symmetry, tuple(_MIRRORS))]
    height, width, *count = map(int, size.split())
    shape = _checks.factorable(name, (height, width))
    if mirror and height != width:
        raise ValueError(f"it is {symmetry}, but not square")
    if bool(count) != (layout == "coordinate"):
        raise ValueError(f"the size {size} does not suit the layout {layout}")

    entries = _entries(text, head.end(), (2 if field == "pattern" else 3) if count else 1)
    triangle = height * (height + mirror) // 2
    declared = count[0] if count else triangle if mirror else height * width
    if len(entries) != declared:
        more = "more" if declared > len(entries) else "fewer"
        raise ValueError(f"it declares {more} entries, {declared:,}, than its {len(entries):,}")
    values = np.ones(declared) if field == "pattern" else entries[:, -1]
    if count:
        rows, cols = _positions(entries[:, :2], shape)
    elif mirror:
        cols, rows = np.triu_indices(height, int(mirror < 0))
    else:
        cols, rows = np.divmod(np.arange(declared), height)
    if mirror:
        off = rows != cols
        rows, cols = np.append(rows, cols[off]), np.append(cols, rows[off])
        values = np.append(values, mirror * values[off])
    return Observations(rows, cols, values, shape), mirror > 0


def _entries(text: str, start: int, width: int) -> Floats:
    body = text[start:].replace("D", "e").replace("d", "e")  # Fortran's exponents
    if not body.strip():
        return np.empty((0, width))
    try:
        entries = np.loadtxt(io.StringIO(body), comments="%", ndmin=2)
        if entries.shape[1] == width:
            return entries
    except ValueError:
        pass
    sound = re.compile(rf"\s*(?:(?:{_NUMBER}(?:\s+|$)){{{width}}})?")
    lines = enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1)
    number, line = next(x for x in lines if not sound.fullmatch(x[1].partition("%")[0]))
    raise ValueError(f"line {number} should hold {width} plain numbers, not {line.strip()!r}")


def _positions(places: Floats, shape: Shape) -> tuple[Indices, Indices]:
    if (wrong := ~((places >= 1) & (places <= shape) & (places == places.round()))).any():
        row, col = places[np.argmax(wrong.any(axis=1))]
        raise ValueError(f"({row:g}, {col:g}) is no cell of its {shape[0]}×{shape[1]}, from 1")
    return places[:, 0].astype(np.int64) - 1, places[:, 1].astype(np.int64) - 1
