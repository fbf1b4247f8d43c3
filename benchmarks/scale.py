"""Large data through datasets: the lead over the peers, the cost of a gradient, and peak memory. Linux only."""

import argparse
import io
import re
import time
from pathlib import Path

import numpy as np
import polars

from benchmarks.posteriors import SCALED
from benchmarks.posteriors.simulated import tall
from benchmarks.rivals import PEERS, best, time_bayesd, time_peer
from engine.language.compiler import compile_program
from engine.samplers.target import Target
from engine.table import Table
from engine.warm_up import warm_up
from tests.support.servers import Process, live_server

MEGABYTE = 1e6


def fastest(action, repeats=7):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def gradient_seconds(posterior):
    table = Table({name: column.astype(float) for name, column in posterior.columns.items()})
    target = Target(compile_program(posterior.statements, posterior.observed, table))
    workspace, points = target.workspace(), np.full((10, target.size), 0.1)
    return fastest(lambda: workspace.run(points)) / len(points)


def upload(client, posterior):
    file = io.BytesIO()
    polars.DataFrame(posterior.columns).write_parquet(file)
    return {"dataset": client.post("/v1/datasets", content=file.getvalue()).raise_for_status().json()["id"]}


def resident_bytes(server, field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def measure(posterior):
    """The timing, the result, and the peak memory over idle, in a process that did not see the upload."""
    with live_server(workers=0) as uploader:
        model = posterior.model(upload(uploader.client, posterior))
        with Process("serve", uploader.data_dir, workers=0) as server:
            small = tall("logistic", 100)
            time_bayesd(server.wait_ready().client, small.model(upload(server.client, small)), 1)
            Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forget the peak so far
            idle = resident_bytes(server, "VmRSS")
            timing, result = time_bayesd(server.client, model, 1, time_limit_seconds=600)
            return timing, result, resident_bytes(server, "VmHWM") - idle


def against_peers(names, peer_seconds):
    columns = "Posterior", "Seconds", "bayesd", "Best peer", "Ratio", "µs a gradient", "Data, draws, peak (MB)"
    print(f"| {' | '.join(columns)} |\n| --- {'| ---: ' * 6}|")
    for name in names:
        posterior = SCALED[name]()
        ours, result, peak = measure(posterior)
        peer = best(t for each in PEERS for t in time_peer(each, name, 1, peer_seconds)) if peer_seconds else None
        draws = 8 * len(result["parameters"]) * result["diagnostics"]["chains"] * result["diagnostics"]["draws"]
        data = sum(column.nbytes for column in posterior.columns.values())
        memory = ", ".join(f"{size / MEGABYTE:.3g}" for size in (data, draws, peak))
        rival = f"{peer.rate:,.1f} ({peer.mode}) | **{ours.rate / peer.rate:.0f}×**" if peer else "unfinished | "
        cost = f"{1e6 * gradient_seconds(posterior):,.1f} | {memory}"
        print(f"| {name} | {ours.first_answer:.3g} | {ours.rate:,.0f} | {rival} | {cost} |", flush=True)


def against_bandwidth():
    predictors = np.ones(20 * 10**6)
    limit = predictors.nbytes / fastest(predictors.max) / 1e9
    reached = predictors.nbytes / gradient_seconds(tall("logistic", 10**6)) / 1e9
    print(
        f"\nThe largest gradient reads its predictors at {reached:.0f} GB/s; NumPy's `max` reads them at {limit:.0f}."
    )


def linear_rows():
    print(
        "\n| Rows of a normal linear model | µs a gradient | Seconds, with reading the data |\n| ---: | ---: | ---: |"
    )
    with live_server(workers=0) as server:
        for rows in (10**3, 10**4, 10**5, 10**6):
            posterior = tall("normal", rows)
            timing, _ = time_bayesd(server.client, posterior.model(upload(server.client, posterior)), 1)
            print(f"| {rows:,} | {1e6 * gradient_seconds(posterior):.2f} | {timing.first_answer:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCALED))
    parser.add_argument("--peer-seconds", type=float, default=150, help="when to give up on a peer; 0 leaves them out")
    arguments = parser.parse_args()
    warm_up()
    against_peers(arguments.names, arguments.peer_seconds)
    against_bandwidth()
    linear_rows()


if __name__ == "__main__":
    main()
