"""What to tell someone who writes labelled matrices to a format that has no labels."""

from collections.abc import Mapping
from pathlib import Path

from ..files.matrices import Matrix, label_texts
from ..files.writing import MATRIX_FORMATS
from .output import abridged, note


def note_lost_labels(path: Path, matrices: Mapping[str, Matrix]) -> None:
    if path.suffix.lower() not in MATRIX_FORMATS:
        return
    for name, matrix in matrices.items():
        axes = {"rows": matrix.row_labels, "columns": matrix.col_labels}
        for (lines, labels), size in zip(axes.items(), matrix.values.shape[-2:], strict=True):
            if (texts := label_texts(labels, size)) != label_texts(None, size):
                note(
                    f"{name}: {path} holds no labels; its {size:,} {lines} stand for "
                    f"{abridged(texts)}, in this order; .csv and .parquet keep the labels"
                )
