"""Real processes on one database, whose `sample` jobs a test can hold, wedge or crash."""

import contextlib
import itertools
import sys

import sqlalchemy as sa

from service.settings import Settings
from service.storage.storage import Storage
from tests.support.servers import COLD_START_SECONDS, Process, wait_until


def coin(seed=1, **fields):
    """A quick request for `posterior` or `sample`."""
    return {"model": {"type": "binomial", "data": {"successes": 7, "trials": 15}}, "seed": seed, **fields}


class Fault:
    """`hold` waits and can be cancelled, `wedge` waits and cannot, `crash` segfaults, `hog` wants 4 GiB."""

    _seeds = itertools.count(1000)

    def __init__(self, folder, kind):
        self.request = coin(next(self._seeds))
        self._order = folder / str(self.request["seed"])
        self._order.write_text(kind)

    @property
    def pid(self):
        """The process that is doing the work, if any is."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int(self._order.with_suffix(".pid").read_text())

    def started(self):
        return wait_until(lambda: self.pid)

    def lift(self):
        self._order.unlink()


class Installation(contextlib.ExitStack):
    def __init__(self, folder, database_url=None, **settings):
        super().__init__()
        self._folder = folder
        self._settings = {"database_url": database_url, "workers": 1, **settings}
        self.data_dir = folder / "data"
        self.storage = Storage(Settings(data_dir=self.data_dir, database_url=database_url))
        self.callback(self.storage.database.engine.dispose)

    def start(self, command, **settings):
        launcher, environment = (sys.executable, "-m", "tests.support.faulty"), {"FAULTS": str(self._folder)}
        settings = self._settings | settings
        return self.enter_context(
            Process(command, self.data_dir, launcher=launcher, environment=environment, **settings)
        )

    def serve(self, **settings):
        return self.start("serve", **settings).wait_ready()

    def work(self, **settings):
        worker = self.start("worker", **settings)
        wait_until(lambda: '"ready"' in worker.log, COLD_START_SECONDS)
        return worker

    def fault(self, kind):
        return Fault(self._folder, kind)

    def query(self, sql):
        with self.storage.database.read() as connection:
            return connection.scalars(sa.text(sql)).all()

    def draws(self, job_id):
        stored = self.storage.draws(job_id).load()
        return dict(zip(stored.element_names, stored.values.tolist(), strict=True))
