"""The saved form of a Completion: an uncompressed NumPy archive with a JSON header."""

import io
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from .. import _checks
from .._atomic import replacing
from ..data.labels import decode_label, encode_label
from ..data.observations import Observations
from . import stored_posterior
from .low_rank import LowRank
from .stored_posterior import Arrays

type File = str | os.PathLike[str] | IO[bytes]

_FORMAT = "malocate completion"
_VERSION = 2
_FLAGS = ("converged", "symmetric")
_NUMBERS = ("offset", "objective", "gap", "noise_variance", "degrees_of_freedom")
_LABELS = ("row_labels", "col_labels")


def write(file: File, fields: dict[str, Any]) -> None:
    header: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    header |= {name: bool(fields[name]) for name in _FLAGS}
    header |= {name: float(fields[name]) for name in _NUMBERS if fields[name] is not None}
    header |= {name: [*map(encode_label, fields[name])] for name in _LABELS if fields[name]}
    header["value_range"] = _checks.value_range(fields["value_range"], open_ended=True)
    arrays = {"left": fields["left"], "right": fields["right"]}
    header["frame"] = [encode_label(fields["axis_names"]), fields["library"]]
    if posterior := fields["posterior"]:
        header["posterior"], parts = stored_posterior.encode(posterior)
        arrays |= parts
    if wild := fields["wild"]:
        arrays |= {"wild_rows": wild.rows, "wild_cols": wild.cols, "wild_values": wild.values}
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
            return build(**_fields(header, Arrays(arrays)))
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


def _fields(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    take = arrays.take
    fields: dict[str, Any] = {"left": take("left", None, None), "right": take("right", None, None)}
    fields |= {name: bool(header[name]) for name in _FLAGS}
    fields |= {name: float(header[name]) for name in _NUMBERS if name in header}
    fields["value_range"] = _checks.value_range(header["value_range"], open_ended=True)
    if "frame" in header:
        fields["axis_names"], fields["library"] = (
            decode_label(header["frame"][0]),
            header["frame"][1],
        )

    mean, posterior = LowRank(fields["left"], fields["right"], fields["offset"]), None
    if "posterior" in header:
        posterior = stored_posterior.decode(header["posterior"], arrays, mean)
    elif "density" in header:
        density = _checks.positive("density", header["density"])
        posterior = stored_posterior.from_version_1(density, arrays, mean)
    fields["posterior"] = posterior
    shape = posterior.shape if posterior else (len(mean.left), len(mean.right))
    _checks.factorable("it", _checks.shape(shape))

    for name, side in zip(_LABELS, shape, strict=True):
        if name in header:
            fields[name] = _checks.labels(name, map(decode_label, header[name]), side)
    if "own_keys" in arrays:
        keys = take("own_keys", None, dtype=np.int64)
        if (
            not len(keys)
            or (np.diff(_checks.indices("own_keys", keys, math.prod(shape))) <= 0).any()
        ):
            raise ValueError("own_keys is empty or not sorted")
        fields["own_cells"] = keys, take("own_values", len(keys)), take("own_variances", len(keys))
    if "wild_values" in arrays:
        fields["wild"] = Observations(
            arrays["wild_rows"], arrays["wild_cols"], arrays["wild_values"], shape
        )
    return fields
