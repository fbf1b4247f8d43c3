"""A database written by each released version still opens, whole.

At a release, `python -m tests.jobs.test_kept_databases` adds that version's database, and the replies that it gave.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import pytest

from service import __version__
from tests.support.installation import Installation, coin
from tests.support.jobs import finished, run_job, submit

KEPT = Path(__file__).with_name("kept_databases")
SITES = "site,y\nA,1.2\nA,0.7\nA,1.1\nB,2.9\nB,3.4\nB,3.0\n"


def site_means(dataset_id):
    statements = ["level[site] ~ normal(0, 5)", "y ~ normal(level[site], 0.5)"]
    model = {"type": "custom", "statements": statements, "observed": ["y"], "data": {"dataset": dataset_id}}
    return {"model": model, "method": {"type": "nuts", "chains": 2, "draws": 100}, "seed": 1}


@pytest.mark.parametrize("archive", sorted(KEPT.glob("*.zip")), ids=lambda archive: archive.stem)
def test_a_kept_database_opens_whole(archive, tmp_path):
    with zipfile.ZipFile(archive) as files, Installation(tmp_path) as installation:
        files.extract("bayesd.sqlite", installation.data_dir)
        kept = json.loads(files.read("replies.json"))
        client = installation.serve(worker_expiry_seconds=1).client
        for path, reply in kept["replies"].items():
            assert client.get(path).json().items() >= reply.items()
        assert [finished(client, job_id)["status"] for job_id in kept["unfinished"]] == ["succeeded"] * 2
        assert submit(client, "posterior", coin(), headers={"Idempotency-Key": "kept"}) == kept["keyed"]
        reused = client.post("/v1/posterior", json={"job": "sites"}).json()
        assert reused["parameters"]["level[B]"]["mean"] == pytest.approx(3.09, abs=0.1)


def keep_this_version(installation):
    server = installation.serve()
    client = server.client
    dataset, deleted = (client.post("/v1/datasets", content=SITES).json()["id"] for _ in range(2))
    fit = run_job(client, "sample", site_means(deleted), name="sites")["id"]
    client.delete(f"/v1/datasets/{deleted}")
    keyed = submit(client, "posterior", coin(), headers={"Idempotency-Key": "kept"})
    failed = submit(client, "sample", installation.fault("hold").request | {"time_limit_seconds": 0.01})
    held = installation.fault("hold")
    running = submit(client, "sample", held.request)
    queued, cancelled = (submit(client, "sample", site_means(dataset)) for _ in range(2))
    client.post(f"/v1/jobs/{cancelled}/cancel")
    held.started()
    paths = [f"/v1/jobs/{job_id}" for job_id in (fit, f"{fit}/draws", keyed, failed, cancelled)]
    replies = {path: client.get(path).raise_for_status().json() for path in [*paths, f"/v1/datasets/{dataset}"]}
    server.kill()

    copy = installation.data_dir / "copy.sqlite"
    with installation.storage.database.read() as connection:
        connection.exec_driver_sql("UPDATE workers SET host = 'elsewhere'")
        connection.commit()
        connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
    with zipfile.ZipFile(KEPT / f"{__version__}.zip", "w", zipfile.ZIP_DEFLATED) as files:
        files.write(copy, "bayesd.sqlite")
        files.writestr(
            "replies.json", json.dumps({"replies": replies, "unfinished": [running, queued], "keyed": keyed})
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as installation:
        keep_this_version(installation)
