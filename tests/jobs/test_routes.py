"""Jobs as a caller sees them, on one real server for each database."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from service.jobs.schemas import Job, JobPage
from tests.support.installation import Installation, coin
from tests.support.jobs import finished, run_job, submit
from tests.support.servers import wait_until

BOB = {"Authorization": "Bearer bob-key"}
OPERATOR = {"Authorization": "Bearer ops-key"}


@pytest.fixture(scope="module")
def site(new_database, tmp_path_factory):
    settings = {"api_keys": "ann:ann-key,bob:bob-key,ops:ops-key", "operators": "ops", "max_job_memory_bytes": 2**31}
    with Installation(tmp_path_factory.mktemp("site"), new_database(), max_queued_jobs=20, **settings) as site:
        site.server = site.serve()
        site.server.client.headers["Authorization"] = "Bearer ann-key"
        yield site


@pytest.fixture
def ann(site):
    return site.server.client


def poll(client, job_id, **options):
    reply = client.get(f"/v1/jobs/{job_id}", **options)
    Job.model_validate_json(reply.content, strict=True, extra="forbid")
    return reply.json()


def test_a_job_gives_the_answer_and_draws_of_the_sync_route(site, ann):
    accepted = ann.post("/v1/jobs/sample", json=coin(5))
    assert accepted.status_code == 202
    assert accepted.headers["Location"] == f"/v1/jobs/{accepted.json()['id']}"
    job = poll(ann, accepted.json()["id"], params={"wait": 100})
    expected = ann.post("/v1/sample", json=coin(5)).json()
    assert site.draws(job["id"]) == expected.pop("draws")
    assert job["result"] == {"sample": expected}
    assert (job["status"], job["attempts"], job["progress"]["fraction"]) == ("succeeded", 1, 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]


def test_a_job_without_a_seed_reports_the_one_it_used(site, ann):
    job = run_job(ann, "sample", coin(None))
    assert site.draws(job["id"]) == ann.post("/v1/sample", json=coin(job["result"]["sample"]["seed"])).json()["draws"]


def test_a_request_that_only_the_engine_can_fault_is_refused_at_once(ann):
    body = {"model": {"type": "binomial", "data": {"successes": 9, "trials": 3}}}
    reply = ann.post("/v1/jobs/posterior?name=refused", json=body)
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid-request")
    assert ann.get("/v1/jobs?name=refused").json()["items"] == []


def test_progress_and_the_queue_say_why_a_job_is_slow(site, ann):
    fault = site.fault("hold")
    held, second, third = (submit(ann, "sample", body) for body in (fault.request, coin(), coin()))
    progress = wait_until(lambda: (seen := poll(ann, held)["progress"])["phase"] == "held" and seen)
    assert (progress["fraction"], progress["reason"]) == (0.25, "the test says so")
    assert progress["seconds_left"] > 0
    assert [poll(ann, job)["queue_position"] for job in (held, second, third)] == [None, 1, 2]
    assert "busy" in poll(ann, third, params={"wait": 0.05})["progress"]["reason"]
    status = ann.get("/v1/status").json()
    assert (status["queue_length"], status["running"], status["workers"][0]["running"]) == (2, 1, 1)
    assert status["oldest_wait_seconds"] > 0
    assert "bayesd_queued_jobs 2.0" in ann.get("/metrics").text
    fault.lift()
    assert finished(ann, third)["status"] == "succeeded"
    assert 'bayesd_jobs_total{operation="sample",status="succeeded"}' in ann.get("/metrics").text


def test_one_owner_cannot_starve_another(site, ann):
    fault = site.fault("hold")
    submit(ann, "sample", fault.request)
    fault.started()
    flood = [submit(ann, "posterior", coin()) for _ in range(20)]
    refused = ann.post("/v1/jobs/posterior", json=coin())
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5")
    assert "BAYESD_MAX_QUEUED_JOBS" in refused.json()["detail"]
    bobs = submit(ann, "posterior", coin(), headers=BOB)
    assert poll(ann, bobs, headers=BOB)["queue_position"] == 2
    fault.lift()
    starts = [finished(ann, job)["started_at"] for job in flood]
    assert starts == sorted(starts)
    assert finished(ann, bobs, BOB)["started_at"] <= starts[1]


def test_listing_is_paged_filtered_and_newest_first(ann):
    ids = [run_job(ann, "posterior", coin(), name="paged")["id"] for _ in range(5)]
    seen, query = [], {"name": "paged", "status": "succeeded", "limit": 2}
    for _ in range(3):
        page = JobPage.model_validate_json(ann.get("/v1/jobs", params=query).content, extra="forbid")
        seen += [job.id for job in page.items]
        query["cursor"] = page.next_cursor
    assert (seen, page.next_cursor) == (ids[::-1], None)
    assert ann.get("/v1/jobs?name=paged&status=failed").json()["items"] == []
    for query in ("status=done", "cursor=x", "limit=0", "name=%00"):
        assert ann.get(f"/v1/jobs?{query}").status_code == 422


@pytest.mark.parametrize("kind", ["hold", "wedge"])
def test_cancelling_stops_the_work(site, ann, kind):
    fault = site.fault(kind)
    running, waiting = submit(ann, "sample", fault.request), submit(ann, "sample", coin())
    fault.started()
    for job in (waiting, running, running):
        assert ann.post(f"/v1/jobs/{job}/cancel").json()["status"] == "cancelled"
    after = run_job(ann, "sample", coin())  # needs the only slot
    assert [poll(ann, job)["attempts"] for job in (running, waiting)] == [1, 0]
    assert ann.post(f"/v1/jobs/{after['id']}/cancel").status_code == 409


def test_cancel_and_delete_racing_with_completion_leave_nothing(site, ann):
    before = ann.get("/v1/status").json()["stored_bytes"]
    ids = []
    for step in range(24):
        ids.append(submit(ann, "sample", coin(step)))
        time.sleep(step / 1000)
        if step % 2 and ann.post(f"/v1/jobs/{ids[-1]}/cancel").is_success:
            assert poll(ann, ids[-1])["result"] is None
            assert site.query(f"SELECT part FROM chunks WHERE holder = '{ids[-1]}'") == ["request"]
        assert ann.delete(f"/v1/jobs/{ids[-1]}").status_code == 204
        assert ann.get(f"/v1/jobs/{ids[-1]}").status_code == 404
    ann.delete(f"/v1/jobs/{run_job(ann, 'sample', coin())['id']}")
    assert not set(ids) & {*site.query("SELECT id FROM jobs"), *site.query("SELECT holder FROM chunks")}
    assert ann.get("/v1/status").json()["stored_bytes"] == before


def test_a_job_past_its_time_limit_fails(site, ann):
    job = finished(ann, submit(ann, "sample", site.fault("hold").request | {"time_limit_seconds": 0.1}))
    assert (job["status"], job["problem"]["code"]) == ("failed", "time-limit")


def test_a_job_that_keeps_crashing_fails_alone(site, ann):
    crashing, bystander = submit(ann, "sample", site.fault("crash").request), submit(ann, "sample", coin())
    job = finished(ann, crashing)
    assert (job["status"], job["attempts"], job["problem"]["code"]) == ("failed", 3, "job-crashed")
    assert "SIGSEGV" in job["problem"]["detail"]
    assert finished(ann, bystander)["status"] == "succeeded"


def test_a_job_that_runs_out_of_memory_says_so(site, ann):
    assert finished(ann, submit(ann, "sample", site.fault("hog").request))["problem"]["code"] == "out-of-memory"


def test_a_killed_pool_process_is_replaced_whether_busy_or_idle(site, ann):
    fault = site.fault("hold")
    job_id = submit(ann, "sample", fault.request)
    os.kill(first := fault.started(), signal.SIGKILL)
    second = wait_until(lambda: fault.pid != first and fault.pid)
    fault.lift()
    assert finished(ann, job_id)["attempts"] == 2
    assert site.draws(job_id) == ann.post("/v1/sample", json=fault.request).json()["draws"]
    os.kill(second, signal.SIGKILL)
    run_job(ann, "sample", coin())


def test_an_idempotency_key_makes_one_job(site, ann):
    key = {"Idempotency-Key": "once"}
    with ThreadPoolExecutor(4) as threads:
        ids = set(threads.map(lambda _: submit(ann, "sample", coin(None), headers=key), range(4)))
    (job_id,) = ids
    assert submit(ann, "sample", dict(reversed(coin(None).items())), headers=key) == job_id
    assert ann.post("/v1/jobs/sample", json=coin(2), headers=key).status_code == 422
    assert ann.post("/v1/jobs/posterior", json=coin(None), headers=key).status_code == 422
    assert submit(ann, "sample", coin(None), headers=key | BOB) != job_id


def test_an_owner_sees_only_its_own_jobs(ann):
    path = f"/v1/jobs/{run_job(ann, 'sample', coin(), name='private')['id']}"
    for method, suffix in (("GET", ""), ("POST", "/cancel"), ("DELETE", "")):
        assert ann.request(method, path + suffix, headers=BOB).status_code == 404
    assert ann.get("/v1/jobs?name=private", headers=BOB).json()["items"] == []
    assert ann.get(path).status_code == 200


def test_an_operator_lists_and_cancels_but_does_not_read_or_delete(site, ann):
    done = run_job(ann, "sample", coin(), name="watched")["id"]
    held = submit(ann, "sample", site.fault("hold").request, name="watched")
    assert [job["id"] for job in ann.get("/v1/jobs?name=watched", headers=OPERATOR).json()["items"]] == [held, done]
    assert ann.post(f"/v1/jobs/{held}/cancel", headers=OPERATOR).json()["status"] == "cancelled"
    assert poll(ann, done, headers=OPERATOR)["result"] is None
    assert ann.delete(f"/v1/jobs/{done}", headers=OPERATOR).status_code == 404


def test_logs_hold_request_ids_and_no_keys(site, ann):
    submit(ann, "posterior", coin(), name="secret-name", headers={"X-Request-Id": "trace-17"})
    assert httpx.get(f"{site.server.url}/v1/jobs", headers={"Authorization": "Bearer bad-key"}).status_code == 401
    assert '"request_id": "trace-17"' in site.server.log
    assert "-key" not in site.server.log
    assert "secret-name" not in site.server.log
