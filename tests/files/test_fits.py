"""From a file to a fit, and from the fit's draws to ArviZ."""

import io

import arviz
import polars as pl
import pytest

from tests.files.schools import COLUMNS, SCHOOLS
from tests.support.jobs import finished, run_job, submit

TABLE = pl.DataFrame(COLUMNS)[::-1]  # so that the labels do not come in sorted order


def fit_of(client, data):
    reply = client.post("/v1/posterior", json={"model": SCHOOLS | {"data": data}, "seed": 1})
    assert reply.status_code == 200, reply.text
    return reply.json()


def upload(client, content):
    return {"dataset": client.post("/v1/datasets", content=content).json()["id"]}


def test_every_form_of_a_table_gives_the_same_fit(client):
    parquet = io.BytesIO()
    TABLE.write_parquet(parquet)
    saved = TABLE.cast({"gain": float}).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    expected = fit_of(client, {"columns": TABLE.to_dict(as_series=False)})
    for content in [TABLE.write_csv(), parquet.getvalue(), f"\N{ZERO WIDTH NO-BREAK SPACE}Coaching\r\n\r\n{saved}"]:
        assert fit_of(client, upload(client, content)) == expected


def test_a_job_outlives_its_dataset(client):
    data = upload(client, TABLE.write_csv())
    body = {"model": SCHOOLS | {"data": data}, "seed": 1}
    ahead = submit(
        client, "sample", body | {"method": {"type": "nuts", "warmup": 10**6, "chains": 64}}
    )  # holds the only worker
    job_id = submit(client, "sample", body)
    assert client.delete(f"/v1/datasets/{data['dataset']}").status_code == 204
    assert client.get(f"/v1/jobs/{job_id}").json()["status"] == "queued"
    client.delete(f"/v1/jobs/{ahead}")
    assert finished(client, job_id)["status"] == "succeeded"
    assert "Prior against posterior" in client.get(f"/v1/jobs/{job_id}/report").text
    assert client.post("/v1/sample", json=body).status_code == 404


@pytest.fixture(scope="module")
def job(client):
    return run_job(client, "sample", {"model": SCHOOLS, "quantities": {"gap": "effect[A] - effect[B]"}, "seed": 1})


def test_arviz_finds_our_summaries_in_the_netcdf_file(client, job, tmp_path):
    reply = client.get(f"/v1/jobs/{job['id']}/draws?format=netcdf")
    assert reply.headers["content-disposition"] == f'attachment; filename="{job["id"]}.nc"'
    (tmp_path / "draws.nc").write_bytes(reply.content)
    fit = arviz.from_netcdf(tmp_path / "draws.nc")
    assert list(fit.posterior["school"]) == COLUMNS["school"]
    assert fit.sample_stats["diverging"].sum() == job["result"]["sample"]["diagnostics"]["divergences"]
    assert (arviz.bfmi(fit)["energy"] > 0.3).all()

    theirs = arviz.summary(fit, ci_prob=0.95, ci_kind="hdi", round_to="none")
    theirs["ess_tail"] = arviz.summary(fit, ci_prob=0.9, round_to="none")["ess_tail"]  # at the interval's ends
    ours = job["result"]["sample"]["parameters"] | job["result"]["sample"]["quantities"]
    assert list(theirs.index) == list(ours)
    for name, summary in ours.items():
        fields = {field: summary[field] for field in ("mean", "sd", "ess_bulk", "ess_tail", "r_hat")}
        fields |= {
            "mcse_mean": summary["mcse"],
            "hdi95_lb": summary["hdi"]["lower"],
            "hdi95_ub": summary["hdi"]["upper"],
        }
        assert theirs.loc[name, list(fields)].to_dict() == pytest.approx(fields, rel=1e-6)


def test_chosen_draws_are_those_of_the_sync_route(client, job):
    draws = client.post("/v1/sample", json={"model": SCHOOLS, "seed": 1}).json()["draws"]
    address = f"/v1/jobs/{job['id']}/draws?parameters=effect[C],mu"
    assert client.get(address).json() == {"draws": {name: draws[name] for name in ("mu", "effect[C]")}}
    table = pl.read_csv(client.get(f"{address}&format=csv").content)
    assert table.filter(chain=2)["effect[C]"].to_list() == draws["effect[C]"][2]


def test_draws_that_do_not_exist_are_refused(client, job):
    assert client.get(f"/v1/jobs/{job['id']}/draws?parameters=sigma").status_code == 422
    assert client.get(f"/v1/jobs/{job['id']}/draws?format=xlsx").status_code == 422
    without = run_job(client, "posterior", {"model": {"type": "binomial"}})
    assert client.get(f"/v1/jobs/{without['id']}/draws").status_code == 409
