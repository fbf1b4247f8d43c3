"""What the service itself costs: starting, running a job, sharing cores, and parsing the largest body."""

import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from engine.control import CORES
from service.settings import Settings
from tests.support.installation import coin
from tests.support.jobs import finished, run_job, submit
from tests.support.servers import Process, live_server, wait_until


def row(measure: str, figure: str, target: str = "") -> None:
    print(f"| {measure} | {figure} | {target} |", flush=True)


def seconds_for(action, *arguments, **options) -> float:
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def curve(seed: int, rows: int = 3000) -> dict:
    """A `sample` request that spends its time in the sampler."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 5, rows)
    y = 3 * np.exp(-0.7 * x) + 0.2 * random.standard_t(4, rows)
    statements = [
        "top ~ normal(0, 10)",
        "decay ~ half_normal(2)",
        "noise ~ half_normal(1)",
        "y ~ student_t(4, top * exp(-decay * x), noise)",
    ]
    data = {"columns": {"x": x.round(4).tolist(), "y": y.round(4).tolist()}}
    return {"model": {"type": "custom", "statements": statements, "observed": ["y"], "data": data}, "seed": seed}


def start_up() -> None:
    def seconds_to_ready(folder: str) -> float:
        with Process("serve", Path(folder, "data"), kernel_cache_dir=Path(folder, "kernels")) as server:
            return seconds_for(server.wait_ready)

    with tempfile.TemporaryDirectory() as folder:
        row("Ready, with a cold kernel cache", f"{seconds_to_ready(folder):.1f} s", "60 s")
        row("Ready, with a warm one", f"{statistics.median(seconds_to_ready(folder) for _ in range(3)):.2f} s", "3 s")


def job_overhead(client: httpx.Client) -> None:
    for title, body in (("an exact `sample`", coin), ("a small NUTS `sample`", lambda seed: curve(seed, 100))):
        run_job(client, "sample", body(0))
        extra = []
        for request in map(body, range(1, 31)):
            sync = seconds_for(lambda request=request: client.post("/v1/sample", json=request).raise_for_status())
            extra.append(seconds_for(run_job, client, "sample", request) - sync)
        row(f"A job's time over the sync route's, {title}", f"{1000 * statistics.median(extra):.0f} ms", "50 ms")


def seconds_for_jobs(client: httpx.Client, count: int, draws: int = 1000) -> float:
    """From the first submission to the last result."""
    bodies = [curve(seed) | {"method": {"type": "auto", "draws": draws}} for seed in range(count)]
    start = time.perf_counter()
    for job_id in [submit(client, "sample", body) for body in bodies]:
        assert finished(client, job_id)["status"] == "succeeded"
    return time.perf_counter() - start


def core_sharing(client: httpx.Client) -> None:
    """Jobs that oversubscribed the cores would take longer together than in turn."""
    count = 4 * CORES
    seconds_for_jobs(client, count)
    in_turn = sum(seconds_for(run_job, client, "sample", body) for body in [curve(seed) for seed in range(count)])
    row(
        f"{count} jobs at once, against one at a time",
        f"{seconds_for_jobs(client, count) / in_turn:.2f}× the time",
        "1×",
    )


def beside_the_largest_body(server: Process) -> None:
    digits = "0.1234567,"
    values = digits * (Settings.model_fields["max_body_bytes"].default // len(digits) - 20)
    body = json.dumps({"model": {"type": "normal", "data": {"values": "VALUES"}}}).replace('"VALUES"', f"[{values}1]")
    options = {"content": body.encode(), "headers": {"Content-Type": "application/json"}, "timeout": 120}
    waits = []
    with ThreadPoolExecutor() as threads:
        large = threads.submit(httpx.post, f"{server.url}/v1/posterior", trust_env=False, **options)
        while not large.done():
            waits.append(seconds_for(server.client.post, "/v1/posterior", json=coin()))
    assert large.result().status_code != 413
    p99, slowest = 1000 * np.quantile(waits, [0.99, 1])
    row("Exact calls while the largest body is parsed: p99; slowest", f"{p99:.0f} ms; {slowest:.0f} ms")


def worker_scaling(draws: int) -> None:
    """With fewer than three cores, the API and this client take time from the second worker and none from the first."""

    def seconds_with(count: int) -> float:
        with tempfile.TemporaryDirectory() as folder, Process("serve", folder, workers=0) as api:
            client = api.wait_ready().client
            pinned = [("taskset", "-c", str(core), sys.executable, "-m", "service") for core in os.sched_getaffinity(0)]
            workers = [Process("worker", folder, launcher=launcher) for launcher in pinned[:count]]
            try:
                wait_until(lambda: len(client.get("/v1/status").json()["workers"]) == count)
                seconds_for_jobs(client, 2 * count)
                return seconds_for_jobs(client, 24, draws) / 24
            finally:
                for worker in workers:
                    worker.kill()

    alone, paired = seconds_with(1), seconds_with(2)
    row(f"Jobs of {alone:.2f} s finished by two one-core workers, against one", f"{alone / paired:.2f}×", "1.7×")


def main() -> None:
    print("| Measure | Figure | Target |\n| --- | ---: | ---: |")
    start_up()
    with live_server() as server:
        core_sharing(server.client)
        job_overhead(server.client)
        beside_the_largest_body(server)
    for draws in (1000, 20_000):
        worker_scaling(draws)


if __name__ == "__main__":
    main()
