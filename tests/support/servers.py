"""Real bayesd processes on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
COLD_START_SECONDS = 600


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60, interval=0.02):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(interval)
    return value


class Process:
    """`bayesd serve` or `bayesd worker`, in a process group of its own. Settings are given by their field names."""

    def __init__(self, command, data_dir, *, launcher=(sys.executable, "-m", "service"), environment=None, **settings):
        self.data_dir = data_dir
        self.port = settings.pop("port", None) or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        settings = {"port": self.port, "data_dir": data_dir, **settings}
        variables = {name: value for name, value in os.environ.items() if not name.startswith("BAYESD_")}
        variables |= {f"BAYESD_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*launcher, *command.split()],
            env=variables | (environment or {}),
            cwd=ROOT,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.client.get("/ready").is_success
        except httpx.TransportError:
            return False

    def wait_ready(self):
        wait_until(self.is_ready, COLD_START_SECONDS)
        return self

    def signal_all(self, number):
        """Signal the process and its pool."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self.client.close()
        self._log.close()


@contextlib.contextmanager
def live_server(**settings):
    """A ready server with empty storage. It has `.url`, `.client` (httpx), `.process` and `.log`."""
    with tempfile.TemporaryDirectory() as data_dir, Process("serve", data_dir, **settings) as server:
        yield server.wait_ready()
