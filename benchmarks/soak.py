"""A long mixed load on loopback, with a worker killed every so often. Fails if a job is lost or its draws differ.

    python -m benchmarks.soak [SECONDS [SECONDS_BETWEEN_KILLS]]

It uses a throwaway PostgreSQL if one is installed, and SQLite otherwise.
"""

import contextlib
import itertools
import re
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.service import curve, row, seconds_for
from tests.support.installation import coin
from tests.support.jobs import finished, submit
from tests.support.postgresql import PROGRAMS, PostgreSQL
from tests.support.servers import Process

KINDS_OF_JOB = 8
CALLERS_OF_JOBS = 3  # more than the two workers can serve, so that one that is killed is nearly always at work


def resident_megabytes(process: Process) -> float:
    """Of a process and its children."""
    pid = process.process.pid
    children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in _read(task / "children").split()]
    sizes = [re.search(r"VmRSS:\s*(\d+)", _read(Path(f"/proc/{member}/status"))) for member in [pid, *children]]
    return sum(int(size[1]) for size in sizes if size) / 1024


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):  # threads and processes come and go
        return path.read_text()
    return ""


class Load:
    def __init__(self, client: httpx.Client) -> None:
        self.client = client
        self.over = threading.Event()
        self.latencies: list[float] = []
        self.attempts: list[int] = []
        self._numbers = itertools.count()
        self._requests = [curve(seed) for seed in range(KINDS_OF_JOB)]
        self._draws = [self._post("sample", request).json()["draws"] for request in self._requests]

    def _post(self, operation: str, body: dict) -> httpx.Response:
        return self.client.post(f"/v1/{operation}", json=body).raise_for_status()

    def repeat(self, step: Callable[[], object], pause_seconds: float) -> None:
        try:
            while not self.over.wait(pause_seconds):
                step()
        finally:
            self.over.set()

    def exact_call(self) -> None:
        trials = 20 + next(self._numbers)
        body = {"model": {"type": "binomial", "data": {"successes": trials // 3, "trials": trials}}}
        self.latencies.append(seconds_for(self._post, "posterior", body))

    def sync_simulation(self) -> None:
        self._post("posterior", curve(next(self._numbers), rows=100))

    def job(self) -> None:
        kind = next(self._numbers) % KINDS_OF_JOB
        job = finished(self.client, submit(self.client, "sample", self._requests[kind]))
        assert job["status"] == "succeeded", job
        assert self.client.get(f"/v1/jobs/{job['id']}/draws").json()["draws"] == self._draws[kind]
        self._post("posterior", {"job": job["id"]})
        self.attempts.append(job["attempts"])

    def abandoned_job(self) -> None:
        self.client.delete(f"/v1/jobs/{submit(self.client, 'sample', coin())}").raise_for_status()


def main(seconds: int = 600, seconds_between_kills: int = 30) -> None:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(PostgreSQL()).new_database() if PROGRAMS else None

        def start(command: str, workers: int) -> Process:
            # A small cache, so that its filling is not taken for a leak.
            settings = {"database_url": url, "workers": workers, "cores": 1, "cache_bytes": 2**24}
            return stack.enter_context(Process(command, folder, **settings))

        api, steady, victim = start("serve", 0), start("worker", 1), start("worker", 1)
        load = Load(api.wait_ready().client)
        steps = [(load.exact_call, 0.01), (load.sync_simulation, 0.5), (load.abandoned_job, 1)]
        steps += [(load.job, 0)] * CALLERS_OF_JOBS
        memory = []
        with ThreadPoolExecutor(len(steps)) as threads:
            callers = [threads.submit(load.repeat, *step) for step in steps]
            try:
                while len(memory) < seconds // seconds_between_kills and not load.over.wait(seconds_between_kills):
                    memory.append([resident_megabytes(api), resident_megabytes(steady)])
                    victim.kill()
                    victim = start("worker", 1)
            finally:
                load.over.set()
        for caller in callers:
            caller.result()
        status = api.client.get("/v1/status").json()
        assert status["queue_length"] == status["running"] == 0, status

    print("| Measure | Figure | Target |\n| --- | ---: | ---: |")
    row(f"Jobs with the right draws, on {'PostgreSQL' if url else 'SQLite'}", f"{len(load.attempts):,}", "all")
    row("Workers killed; jobs run again", f"{len(memory)}; {sum(attempts > 1 for attempts in load.attempts)}")
    median, p99 = 1000 * np.quantile(load.latencies, [0.5, 0.99])
    row(f"Latency of {len(load.latencies):,} exact calls: median; p99", f"{median:.1f} ms; {p99:.1f} ms")
    quarters = np.array([part.mean(axis=0) for part in np.array_split(memory, min(4, len(memory)))])
    for name, sizes in zip(("the API", "the worker that lives"), quarters.T, strict=True):
        row(f"Memory of {name}, by quarter of the run", "; ".join(f"{size:.0f}" for size in sizes) + " MB", "flat")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
