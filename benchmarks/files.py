"""A million rows in, and ten thousand parameters out: uploads, draws and the report."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.service import row, seconds_for
from tests.support.jobs import run_job
from tests.support.servers import live_server

ROWS, COLUMNS, GROUPS = 1_000_000, 21, 10_000


def curl(*arguments: str | Path) -> None:
    subprocess.run(["curl", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null", *arguments], check=True)


def uploads(url: str, folder: Path) -> None:
    table = pl.DataFrame(np.random.default_rng(1).normal(size=(ROWS, COLUMNS)))
    european = {"separator": ";", "decimal_comma": True}
    forms = {
        "Parquet": (table.write_parquet, pl.read_parquet, {}),
        "CSV": (table.write_csv, pl.read_csv, {}),
        "CSV with decimal commas": (table.write_csv, pl.read_csv, european),
    }
    path = folder / "table"
    for name, (write, read, options) in forms.items():
        write(path, **options)
        bare = seconds_for(read, path, **options)
        seconds = seconds_for(curl, "--request", "POST", "--upload-file", path, f"{url}/v1/datasets")
        measure = f"Upload, check and store {ROWS:,} × {COLUMNS} as {name} ({path.stat().st_size / 1e6:.0f} MB)"
        row(measure, f"{seconds:.1f} s, {seconds / bare:.0f}× Polars only reading it")


def downloads(server) -> None:
    random = np.random.default_rng(2)
    group = np.repeat(np.arange(GROUPS), 5)
    columns = {"group": group.tolist(), "y": random.normal(random.normal(size=GROUPS)[group]).tolist()}
    statements = ["tau ~ half_normal(2)", "a[group] ~ normal(0, tau)", "y ~ normal(a[group], 1)"]
    model = {"type": "custom", "statements": statements, "observed": ["y"], "data": {"columns": columns}}
    job = run_job(server.client, "sample", {"model": model, "method": {"type": "nuts"}, "seed": 1})
    address = f"{server.url}/v1/jobs/{job['id']}"
    for form in ("json", "csv", "parquet", "netcdf"):
        row(
            f"4,000 draws of {GROUPS:,} parameters as {form}",
            f"{seconds_for(curl, f'{address}/draws?format={form}'):.1f} s",
        )
    row("Their report, the server's first", f"{seconds_for(curl, f'{address}/report'):.1f} s")


if __name__ == "__main__":
    print("| Measure | Figure | Target |\n| --- | --- | --- |")
    with live_server(workers=1) as server, tempfile.TemporaryDirectory() as folder:
        uploads(server.url, Path(folder))
        downloads(server)
