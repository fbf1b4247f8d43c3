"""What is stored, on both databases. Attempts are run here, in this process, so that each step can be placed."""

import stat

import numpy as np
import orjson
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from engine.control import Control, Progress
from engine.draws import Axis, Draws, Variable
from engine.errors import Cancelled
from engine.table import Labels, Table
from engine.warm_up import warm_up
from service.auth import Caller
from service.jobs import tasks
from service.jobs.lifecycle import MOST_OUTAGES, TRANSACTION_BYTES, Lifecycle, Submission, Terms
from service.problems import Problem
from service.settings import Settings
from service.storage.database import SCHEMA_REVISION
from service.storage.draws import parts_of
from service.storage.storage import Storage
from service.storage.tables import metadata
from tests.support.installation import coin

ANN = Caller("ann")
TABLE = Table({"x": np.arange(80_000.0).reshape(-1, 2), "site": Labels(np.arange(40_000) % 2, ("Å", "b"))})


class Store:
    def __init__(self, **settings):
        warm_up()
        self.storage = Storage(Settings(**settings))
        self.lifecycle = Lifecycle(self.storage)
        self.storage.database.migrate()
        self.lifecycle.queue.migrate()

    def accept(self, body=None, operation="sample", name=None, pins=None):
        submission = Submission("ann", operation, orjson.dumps(body or coin()), name, None)
        terms = Terms(1, 60, pins) if pins else tasks.check(submission, self.storage, Control())[1]
        return self.lifecycle.accept(submission, None, terms).id

    def run(self, job_id):
        tasks.run(self.lifecycle.claim(job_id, "worker"), self.storage, Control())
        return job_id

    def query(self, sql):
        with self.storage.database.read() as connection:
            return connection.scalars(sa.text(sql)).all()

    def assert_empty(self):
        assert [self.query(f"SELECT 1 FROM {table}") for table in ("jobs", "datasets", "pins", "chunks")] == [[]] * 4
        assert self.query("SELECT stored_bytes FROM usage") == [0]


@pytest.fixture
def store(new_database, tmp_path):
    store = Store(data_dir=tmp_path, database_url=new_database(), max_stored_bytes=3 * TRANSACTION_BYTES)
    yield store
    store.storage.database.engine.dispose()


def refusal(action, *arguments):
    with pytest.raises(Problem) as raised:
        action(*arguments)
    return raised.value.status


def draws_of(elements):
    random = np.random.default_rng(0)
    labels = tuple(f"g{number}" for number in range(elements - 1))
    variables = (Variable("k", discrete=True), Variable("theta", (Axis(len(labels), "group", labels),)))
    return Draws(variables, random.normal(size=(elements, 3, 1001)), {"diverging": random.random((3, 1001)) < 0.5})


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.storage.database.read() as connection:
        options = {"include_name": lambda name, kind, parents: kind != "table" or name in metadata.tables}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == SCHEMA_REVISION


def test_draws_come_back_whole_or_by_element(store):
    draws, job_id = draws_of(800), store.accept()
    assert draws.values.nbytes > 2 * TRANSACTION_BYTES
    store.lifecycle.succeed(store.lifecycle.claim(job_id, "worker"), parts_of(draws))
    stored = store.storage.draws(job_id)
    assert stored.variables == draws.variables
    np.testing.assert_array_equal(stored.load().values, draws.values)
    np.testing.assert_array_equal(stored.statistics()["diverging"], draws.statistics["diverging"], strict=True)
    for start, stop in ((0, 1), (10, 11), (349, 351), (799, 900)):
        np.testing.assert_array_equal(stored.read(start, stop), draws.values[start:stop])
    store.lifecycle.delete("ann", job_id)
    assert refusal(stored.read, 0, 1) == 404
    store.assert_empty()


def test_a_result_past_the_quota_fails_its_job_and_leaves_nothing(store):
    attempt = store.lifecycle.claim(store.accept(), "worker")
    with pytest.raises(Problem, match="BAYESD_MAX_STORED_BYTES") as raised:
        store.lifecycle.succeed(attempt, parts_of(draws_of(1100)))
    store.lifecycle.fail(attempt, raised.value)
    assert store.query("SELECT part FROM chunks") == ["request"]
    assert refusal(store.storage.datasets.add, "ann", Table({"x": np.zeros(TRANSACTION_BYTES // 2)}), {}) == 507
    store.lifecycle.delete("ann", attempt.job_id)
    store.assert_empty()


def test_an_attempt_that_was_given_up_can_write_nothing(store):
    job_id = store.accept()
    stale = store.lifecycle.claim(job_id, "worker")
    assert store.lifecycle.claim(job_id, "another") is None
    with store.storage.database.write() as connection:
        store.lifecycle.requeue_orphans(connection)
    store.lifecycle.claim(job_id, "another")
    before = store.storage.jobs.find(ANN, job_id)
    assert not store.lifecycle.report(stale, Progress(0.5, "sampling"))
    with pytest.raises(Cancelled):
        store.lifecycle.succeed(stale, [("result", b"{}")])
    store.lifecycle.fail(stale, Problem(422, "time-limit", ""))
    store.lifecycle.retry(stale, "of a test", 1)
    assert store.storage.jobs.find(ANN, job_id) == before


def test_a_job_that_takes_down_every_worker_is_given_up(store):
    job_id = store.accept()
    while store.lifecycle.claim(job_id, "worker"):
        with store.storage.database.write() as connection:
            store.lifecycle.requeue_orphans(connection)
    job = store.storage.jobs.find(ANN, job_id)
    assert (job.status, job.attempts) == ("failed", MOST_OUTAGES)


def test_a_deleted_dataset_lasts_as_long_as_the_jobs_accepted_with_it(store):
    dataset_id = store.storage.datasets.add("ann", TABLE, {})
    assert refusal(store.storage.context("bob").dataset, dataset_id) == 404
    context = store.storage.context("ann")
    context.dataset(dataset_id)
    job_id = store.accept(pins=context.pins)
    store.storage.datasets.delete("ann", dataset_id)
    assert refusal(store.storage.context("ann").dataset, dataset_id) == 404

    table = store.storage.datasets.load(dataset_id)
    np.testing.assert_array_equal(table.columns["x"], TABLE.columns["x"])
    np.testing.assert_array_equal(table.columns["site"].codes, TABLE.columns["site"].codes, strict=True)
    assert store.storage.context("ann", job_id).dataset(dataset_id).columns["site"].names == ("Å", "b")
    context = store.storage.context("ann")
    context.fit(store.run(job_id))
    assert context.dataset(dataset_id).rows == TABLE.rows

    store.lifecycle.delete("ann", job_id)
    store.assert_empty()
    assert refusal(lambda: store.accept(pins=context.pins)) == 404


def test_a_name_means_its_latest_success_and_a_cached_fit_can_be_deleted(store):
    def fit(reference, owner="ann"):
        return store.storage.context(owner).fit(reference)

    first = store.accept(name="demand")
    assert refusal(fit, "demand") == 409
    store.run(first)
    second = store.accept(name="demand")
    assert fit("demand") is fit(first)
    assert [refusal(fit, reference, "bob") for reference in ("demand", first, "\0")] == [404] * 3
    store.run(second)
    other = store.run(store.accept(operation="posterior", name="demand"))
    assert (fit("demand").id, refusal(fit, other)) == (second, 409)
    store.lifecycle.delete("ann", second)
    assert (fit("demand").id, refusal(fit, second)) == (first, 404)


def test_a_job_keeps_the_fit_it_was_accepted_with(store):
    old = store.run(store.accept(name="demand"))
    question = store.accept({"job": "demand"}, "posterior")
    new = store.run(store.accept({"model": {"type": "binomial"}}, name="demand"))
    store.lifecycle.delete("ann", old)
    assert store.storage.jobs.result(store.run(question))["parameters"]["p"]["mean"] == pytest.approx(8 / 17)
    assert set(store.query("SELECT holder FROM chunks")) == {question, new}


def test_retention_spares_a_names_latest_success(store):
    expired = [store.run(store.accept(name=name)) for name in (None, "demand")]
    spared = [store.run(store.accept(name="demand")), store.accept()]
    expired.append(store.lifecycle.cancel(ANN, store.accept(name="demand")).id)
    store.lifecycle.expire(3600)
    assert len(store.query("SELECT id FROM jobs")) == len(expired) + len(spared)
    store.lifecycle.expire(-1)
    assert store.query("SELECT id FROM jobs ORDER BY number") == spared


def test_a_full_disk_is_a_507_and_damages_nothing(tmp_path):
    store = Store(data_dir=tmp_path)
    job_id = store.run(store.accept())
    engine, (pages,) = store.storage.database.engine, store.query("PRAGMA page_count")

    def no_room(connection, *_):
        connection.execute(f"PRAGMA max_page_count={pages}")  # SQLite then fails as it does on a full disk

    sa.event.listen(engine, "checkout", no_room)
    assert refusal(store.storage.datasets.add, "ann", TABLE, {}) == 507
    assert refusal(store.accept, {"model": {"type": "binomial", "data": {"values": [1] * 50_000}}}) == 507
    assert store.query("PRAGMA integrity_check") == ["ok"]
    assert store.query("SELECT workflow_uuid FROM workflow_status") and store.query("SELECT id FROM jobs") == [job_id]
    assert store.storage.draws(job_id).load().values.shape == (1, 4, 1000)
    store.lifecycle.delete("ann", job_id)
    store.accept()


def test_the_data_folder_is_private(tmp_path):
    (tmp_path / "data").mkdir(mode=0o755)
    store = Store(data_dir=tmp_path / "data")
    store.accept()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"data": 0o700, "bayesd.sqlite": 0o600, "bayesd.sqlite-wal": 0o600, "bayesd.sqlite-shm": 0o600}
