import _thread
import datetime
import signal
import sqlite3
import threading
from contextlib import closing
from dataclasses import fields

import malocate as ma
import numpy as np
import pytest
from malocate.allocation.allocator import Allocator
from malocate.study.encoding import STORED

RNG = np.random.default_rng(0)
TRUTH = {
    "easy": np.tanh(RNG.normal(size=(14, 1)) @ RNG.normal(size=(1, 12))),
    "hard": np.tanh(RNG.normal(size=(16, 3)) @ RNG.normal(size=(3, 16))),
}
LABELS = ["007", "NA", "Île-de-France", 7, datetime.date(2024, 3, 1), ("a", 1), *range(10, 18)]
MARKETS = [
    ma.Market("easy", (14, 12), (-2, 2), row_labels=LABELS, cost=0.5),
    ma.Market("hard", (16, 16), (-2, 2), measurable=~np.eye(16, dtype=bool), weight=2),
]


def measure(request):
    noise = np.random.default_rng(request.id).uniform(-0.1, 0.1, len(request))
    return TRUTH[request.market][request.rows, request.cols] + noise


def summary(result):
    markets = [
        (x.error, x.spent, x.observations.values.tobytes(), x.completion.to_dense().tobytes())
        for x in result.values()
    ]
    return markets, result.history


@pytest.fixture
def study(tmp_path):
    return ma.Study.create(tmp_path / "trial.study", MARKETS, 300, method="fast", random_state=1)


def edit(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    "options", [{}, {"strategy": "equal"}, {"strategy": "paper"}, {"target_error": 0.1}], ids=str
)
def test_reopening_between_steps_equals_one_run_in_memory(tmp_path, options):
    def run(current):
        current().add("easy", ma.Observations([0, 1], [0, 1], [0.5, 0.25], (14, 12)))
        while requests := current().ask(130):
            for request in reversed(requests):
                values = measure(request)
                current().tell(request.id, np.where(np.arange(len(values)) % 2, values, np.nan))
                current().tell(request.id, values)
            current().result()
        return summary(current().result())

    allocator = Allocator.start(MARKETS, 400, random_state=5, **options)
    path = ma.Study.create(tmp_path / "s", MARKETS, 400, random_state=5, **options).path
    assert run(lambda: ma.Study.open(path)) == run(lambda: allocator)


def test_markets_are_stored_whole(study):
    easy, hard = ma.Study.open(study.path).markets.values()
    assert (easy.row_labels, easy.cost, easy.value_range) == (tuple(LABELS), 0.5, (-2, 2))
    assert np.array_equal(hard.measurable, MARKETS[1].measurable)
    assert list(study.path.parent.iterdir()) == [study.path]


def test_outstanding_requests_count_and_are_listed_after_a_restart(study):
    issued = []
    while requests := study.ask(100):
        assert sum(map(len, requests)) <= 100
        issued += requests
    assert 299 <= study.spent <= study.budget == 300
    with ma.Study.open(study.path) as reopened:
        for request, listed in zip(issued, reopened.pending(), strict=True):
            assert (request.id, request.market) == (listed.id, listed.market)
            assert np.array_equal([request.rows, request.cols], [listed.rows, listed.cols])


def test_partial_late_and_missing_answers(study):
    first, second = study.ask(100)
    values = measure(first)
    study.tell(second.id, measure(second))
    study.tell(first.id, np.where(np.arange(len(first)) < 5, values, np.nan))
    assert [(s.answered, s.pending) for s in study.status()] == [
        (5, len(first) - 5),
        (len(second), 0),
    ]
    study.close_request(first.id)
    assert study.pending() == []
    study.tell(first.id, values)
    assert not study.status(refit=False)[0].current
    assert study.result()[first.market].samples == len(first)
    assert study.status(refit=False)[0].current


def test_repeated_and_refused_calls_leave_the_file_as_it_is(study):
    first, second = study.ask(100)
    study.tell(first.id, measure(first))
    before = study.path.read_bytes()
    study.tell(first.id, measure(first))
    good = {second.id: measure(second)}
    for call, message in [
        (lambda: study.tell(first.id, measure(first) / 2), "conflicts"),
        (lambda: study.tell_all(good | {99: [1.0]}), "no request 99"),
        (lambda: study.tell(second.id, measure(second) + 9), "value_range"),
        (lambda: study.cancel(second.id, first.id), "sent out"),
        (lambda: study.add_all({"easy": TRUTH["easy"], "hard": np.ones((2, 2))}), "rows"),
        (lambda: study.add_market(ma.Market("new", (3, 3)), MARKETS[0]), "named"),
        (lambda: study.raise_budget(10), "below"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert study.path.read_bytes() == before
    assert [request.id for request in study.pending()] == [second.id]
    assert list(study.markets) == ["easy", "hard"]


def test_cancelling_refunds_and_the_study_can_grow(study):
    study.cancel(*(request.id for request in study.ask(1000)))
    assert study.spent == 0
    study.add_market(ma.Market("new", (9, 9)))
    study.raise_budget(500)
    reopened = ma.Study.open(study.path)
    assert {request.market for request in reopened.ask(1000)} == {"easy", "hard", "new"}
    assert 499 <= study.spent <= 500


def test_supplied_data_is_free_and_improves_the_fit(study):
    for request in study.ask(60):
        study.tell(request.id, measure(request))
    errors = []
    for data in (np.full((14, 12), np.nan), TRUTH["easy"]):
        study.add("easy", data)
        errors.append(np.mean((study.result()["easy"].completion.to_dense() - TRUTH["easy"]) ** 2))
    assert errors[1] < errors[0] / 4
    assert study.status()[0].supplied == 14 * 12
    assert study.spent <= 60


def test_a_callable_method_must_be_passed_again(tmp_path):
    def mean(data):
        return np.full(data.shape, data.values.mean())

    study = ma.Study.create(tmp_path / "s", MARKETS, 300, method=mean, random_state=0)
    for request in study.ask(100):
        ma.Study.open(study.path).tell(request.id, measure(request))
    with pytest.raises(ValueError, match="pass it again"):
        ma.Study.open(study.path).result()
    table = ma.Study.open(study.path, method=mean).result()["easy"].completion.to_dense()
    assert np.ptp(table) == 0


def test_create_never_overwrites_and_open_never_creates(study, tmp_path):
    before = study.path.read_bytes()
    with pytest.raises(FileExistsError):
        ma.Study.create(study.path, MARKETS, 300)
    with pytest.raises(FileNotFoundError):
        ma.Study.open(tmp_path / "absent")
    with pytest.raises(TypeError, match="label"):
        ma.Study.create(tmp_path / "odd", [ma.Market("m", (1, 9), row_labels=[object()])], 9)
    assert study.path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [study.path]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("PRAGMA user_version = 3", "format version 3.*upgrade"),
        ("PRAGMA application_id = 0", "not a malocate study"),
        ("DELETE FROM requests WHERE id = 1", "damaged"),
        ("UPDATE requests SET status = 'closed'", "checksum"),
        ("DROP TABLE history", "damaged"),
        ("CREATE TRIGGER t AFTER INSERT ON requests BEGIN DELETE FROM markets; END", "damaged"),
    ],
)
def test_altered_files_are_refused(study, script, message):
    study.ask(50)
    edit(study.path, script)
    with pytest.raises(ma.StudyFileError, match=message):
        ma.Study.open(study.path)


@pytest.mark.parametrize("content", [b"", b"row,col,value\n" * 99])
def test_foreign_files_are_refused_and_left_alone(tmp_path, content):
    (path := tmp_path / "foreign").write_bytes(content)
    with pytest.raises(ma.StudyFileError, match="not a malocate study"):
        ma.Study.open(path)
    assert path.read_bytes() == content


def test_damage_is_refused_or_harmless(study):
    for request in study.ask(300):
        study.tell(request.id, measure(request))
    expected, intact = summary(study.result()), study.path.read_bytes()
    used = np.flatnonzero(np.frombuffer(intact, np.uint8))
    copies = [intact[:size] for size in range(1000, len(intact), 9000)]
    for at in np.random.default_rng(0).choice(used, 150):
        copies.append(intact[:at] + bytes([intact[at] ^ 0x90]) + intact[at + 1 :])
    refused = 0
    for content in copies:
        study.path.write_bytes(content)
        try:
            assert summary(ma.Study.open(study.path).result()) == expected
        except ma.StudyFileError:
            refused += 1
    assert refused > len(copies) / 2


def test_sqlites_own_statistics_are_no_damage(study):
    study.ask(50)
    edit(study.path, "ANALYZE; VACUUM")
    assert ma.Study.open(study.path).ask(10)


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_ctrl_c_ends_the_wait_for_a_lock(study, lock):
    with closing(sqlite3.connect(study.path, isolation_level=None)) as rival:
        rival.execute(f"BEGIN {lock}")
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, _thread.interrupt_main).start()
        try:
            with pytest.raises(KeyboardInterrupt) as caught:
                study.raise_budget(999)
        finally:
            signal.signal(signal.SIGINT, previous)
    assert not isinstance(caught.value.__context__, OSError), "the wait ran to its end"
    assert study.budget == 300


def test_every_field_of_the_state_is_stored():
    apart = {"market", "records", "completion", "shape", "axes", "row_labels", "col_labels"}
    apart |= {"measurable", "required", "row_limit", "col_limit"}
    apart |= {"id", "rows", "cols", "purposes", "chances", "values", "status"}
    for kind, names in STORED.items():
        assert {field.name for field in fields(kind)} - apart <= set(names.split()), kind
