"""Refits on a Dask cluster, where what a job needs again stays on the workers.

Records, assessments and axes never change, so each travels once. Later jobs name the task whose
result holds it, and the scheduler recomputes that task if its worker is lost.
"""

import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from ..data.axis import Axis
from .policy import Job
from .state import Assessment, Record

#: For each object that a cluster holds: the future of a pickled list, and its place in that list.
_PLACES: WeakKeyDictionary[object, tuple[Any, int]] = WeakKeyDictionary()


def is_client(executor: object) -> bool:
    # Nobody holds a Dask client without having imported it, so we need not.
    return "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client)


def run_on_cluster(jobs: Sequence[Job], client: Any, n_threads: int) -> Iterator[list[Assessment]]:
    """The jobs' results, in order. Dropping a future cancels its task."""
    for future in [_submit(job, client, n_threads) for job in jobs]:
        assessments = pickle.loads(future.result())
        _PLACES.update({x: (future, place) for place, x in enumerate(assessments)})
        yield assessments


def _submit(job: Job, client: Any, n_threads: int) -> Any:
    import cloudpickle

    needed: dict[object, int] = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            is_kept = isinstance(value, Record | Assessment | Axis)
            return needed.setdefault(value, len(needed)) if is_kept else None

    Pickler(file := io.BytesIO()).dump(job)
    if new := [x for x in needed if not _is_held(x, client)]:
        parcel = client.submit(bytes, cloudpickle.dumps(new), pure=False)
        _PLACES.update({x: (parcel, place) for place, x in enumerate(new)})
    places = [_PLACES[x] for x in needed]
    parcels = {x: number for number, x in enumerate(dict.fromkeys(x for x, _ in places))}
    addresses = [(parcels[future], place) for future, place in places]
    return client.submit(_run, file.getvalue(), addresses, n_threads, *parcels, pure=False)


def _is_held(value: object, client: Any) -> bool:
    future, _ = _PLACES.get(value, (None, 0))
    return bool(future and future.client is client and future.status not in ("cancelled", "error"))


def _run(job: bytes, addresses: list[tuple[int, int]], n_threads: int, *parcels: bytes) -> bytes:
    """Results are bytes, whose size the scheduler can see when it places the next job."""
    contents = [pickle.loads(parcel) for parcel in parcels]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> object:
            parcel, place = addresses[number]
            return contents[parcel][place]

    return pickle.dumps(Unpickler(io.BytesIO(job)).load()(n_threads))
