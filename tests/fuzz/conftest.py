import json
from collections import Counter

import httpx
import pytest

from tests.support.servers import live_server

TIME_LIMIT_SECONDS = 0.25
HANG_SECONDS = 20


class Target:
    """Sends requests, and keeps one that shows each fault, so that a long run finds them all and not just the first."""

    def __init__(self, server):
        self.server = server
        self.statuses = Counter()
        self.faults = {}

    def post(self, path, body):
        return self.send("POST", path, json=body)

    def follow_as_job(self, path, body):
        """Run a request as a job, and fetch all that it leaves."""
        job = self.post(path.replace("/v1", "/v1/jobs"), body).headers["Location"]
        for suffix in ("?wait=15", "/draws?format=csv", "/draws?format=netcdf", "/report"):
            self.send("GET", job + suffix, extensions={"submitted": body})  # so that a fault's report shows it
        self.send("DELETE", job)

    def send(self, method, url, **options):
        try:
            reply = self.server.client.request(method, url, timeout=HANG_SECONDS, **options)
        except httpx.TransportError as error:
            self.faults[f"{error!r} from {url}"] = options
            assert self.server.process.poll() is None, f"crashed by {url} {options}"
            return None
        self.statuses[reply.status_code] += 1
        if reply.status_code == 500 or b'"internal-error"' in reply.content:
            bug = json.loads(next(line for line in reversed(self.server.log.splitlines()) if '"frames"' in line))
            self.faults.setdefault(f"{bug['exception']} at {bug['frames'][-3:]}", (url, options))
        return reply

    def assert_unharmed(self):
        assert not self.faults, "\n".join(f"{fault}\n    {request}" for fault, request in self.faults.items())
        assert self.statuses[200], "nothing got past validation"


@pytest.fixture(scope="package")
def impatient_server():
    seconds = dict.fromkeys(("sync_seconds", "max_sync_seconds", "job_seconds", "max_job_seconds"), TIME_LIMIT_SECONDS)
    with live_server(workers=1, cores=1, **seconds) as server:
        yield server


@pytest.fixture
def target(impatient_server):
    target = Target(impatient_server)
    yield target
    print(f"\n{target.statuses.total():,} requests, by status: {dict(sorted(target.statuses.items()))}")
