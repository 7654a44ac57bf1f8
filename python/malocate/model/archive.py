"""The saved form of a Completion: an uncompressed NumPy archive with a JSON header."""

import io
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from .. import _checks
from .._atomic import replacing
from ..data.labels import decode_label, encode_label
from .uncertainty import Uncertainty

type File = str | os.PathLike[str] | IO[bytes]
Loaded = TypeVar("Loaded")

_FORMAT = "malocate completion"
_VERSION = 1
_FLAGS = ("converged", "symmetric")
_NUMBERS = ("offset", "objective", "gap", "noise_variance", "degrees_of_freedom")
_LABELS = ("row_labels", "col_labels")
#: The arrays of an Uncertainty, and the axis that each runs along.
_VARIANCES = {"row_noise": 0, "col_noise": 1, "row_doubt": 0, "col_doubt": 1}


def write(file: File, fields: dict[str, Any]) -> None:
    header: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    header |= {name: bool(fields[name]) for name in _FLAGS}
    header |= {name: float(fields[name]) for name in _NUMBERS if fields[name] is not None}
    header |= {name: [*map(encode_label, fields[name])] for name in _LABELS if fields[name]}
    header["value_range"] = _checks.value_range(fields["value_range"], open_ended=True)
    arrays = {"left": fields["left"], "right": fields["right"]}
    if uncertainty := fields["uncertainty"]:
        header["density"] = uncertainty.density
        arrays |= {name: getattr(uncertainty, name) for name in (*_VARIANCES, "scores")}
    if fields["own_cells"] is not None:
        arrays["own_keys"], arrays["own_values"], arrays["own_variances"] = fields["own_cells"]

    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    if isinstance(file, str | os.PathLike):
        with replacing(Path(file)) as draft:
            draft.write(buffer.getbuffer())
    else:
        file.write(buffer.getbuffer())


def read[Loaded](file: File, build: Callable[..., Loaded]) -> Loaded:
    is_path = isinstance(file, str | os.PathLike)
    content = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    try:
        arrays = _unpack(content)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != _FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        if header["version"] <= _VERSION:
            return build(**_fields(header, arrays))
    # The zip, NumPy and JSON readers raise a dozen kinds of error at damaged bytes.
    except Exception as cause:
        problem = f"is damaged, or is not a saved Completion ({type(cause).__name__}: {cause})"
    else:
        problem = f"has format version {header['version']}; upgrade malocate to read it"
    raise ValueError(f"{file if is_path else 'the file'} {problem}")


def _unpack(content: bytes) -> dict[str, Any]:
    import zipfile

    arrays = {}
    with zipfile.ZipFile(io.BytesIO(content)) as members:
        if sum(member.file_size for member in members.infolist()) > len(content):
            raise ValueError("it is compressed")
        for name in members.namelist():
            stream = io.BytesIO(members.read(name))  # reading it whole verifies its checksum
            arrays[name.removesuffix(".npy")] = np.load(stream, allow_pickle=False)
    return arrays


def _fields(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    def take(name: str, length: int | None = None, dtype: type = np.float64) -> Any:
        array = arrays[name].astype(dtype, casting="equiv", copy=False)
        if not np.isfinite(array).all() or (length is not None and array.shape != (length,)):
            raise ValueError(f"{name} has the wrong shape or is not finite")
        return array

    fields = {"left": take("left"), "right": take("right")}
    shape = _checks.factorable("it", _checks.shape((len(fields["left"]), len(fields["right"]))))
    fields |= {name: bool(header[name]) for name in _FLAGS}
    fields |= {name: float(header[name]) for name in _NUMBERS if name in header}
    fields["value_range"] = _checks.value_range(header["value_range"], open_ended=True)
    for name, side in zip(_LABELS, shape, strict=True):
        if name in header:
            fields[name] = _checks.labels(name, map(decode_label, header[name]), side)
    if "density" in header:
        fields["uncertainty"] = Uncertainty(
            **{name: take(name, shape[axis]) for name, axis in _VARIANCES.items()},
            density=_checks.positive("density", header["density"]),
            scores=take("scores", arrays["scores"].size),
        )
    if "own_keys" in arrays:
        keys = take("own_keys", max(arrays["own_keys"].size, 1), np.int64)
        if (np.diff(_checks.indices("own_keys", keys, math.prod(shape))) <= 0).any():
            raise ValueError("own_keys is not sorted")
        fields["own_cells"] = keys, take("own_values", len(keys)), take("own_variances", len(keys))
    return fields
