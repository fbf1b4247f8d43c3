"""No accepted job is lost, whichever real process is killed, frozen or stopped."""

import resource
import signal
from pathlib import Path

from tests.support.installation import Installation, coin
from tests.support.jobs import finished, run_job, submit
from tests.support.servers import wait_until


def assert_undisturbed(installation, client, job_id, request):
    """The job succeeded with the draws that the sync route gives."""
    job = finished(client, job_id)
    assert job["status"] == "succeeded", job
    assert installation.draws(job_id) == client.post("/v1/sample", json=request).json()["draws"]
    return job


def assert_each_ended_once(installation):
    assert sum(installation.query("SELECT jobs FROM outcomes")) == len(installation.query("SELECT id FROM jobs"))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def test_everything_killed_then_stopped_gracefully(installation):
    server = installation.serve(worker_expiry_seconds=600)  # so only knowing that it is dead can free its job
    done = run_job(server.client, "sample", coin())
    fault = installation.fault("hold")
    running, waiting = submit(server.client, "sample", fault.request), submit(server.client, "sample", coin(2))
    first = fault.started()
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not is_alive(first))  # a pool process does not outlive its parent

    server = installation.serve()
    wait_until(lambda: fault.pid not in (first, None))
    server.process.terminate()
    server.process.wait(60)
    assert installation.query("SELECT status FROM jobs ORDER BY number") == ["succeeded", "queued", "queued"]
    assert installation.query("SELECT id FROM workers") == []
    assert '"error"' not in server.log

    fault.lift()
    client = installation.serve().client
    assert finished(client, done["id"]) == done
    assert assert_undisturbed(installation, client, running, fault.request)["attempts"] == 3
    assert_undisturbed(installation, client, waiting, coin(2))
    assert_each_ended_once(installation)


def test_replicas_and_workers_that_start_together_survive_each_other(installation):
    replicas = [installation.start("serve", workers=0) for _ in range(2)]
    workers = {worker.process.pid: worker for worker in [installation.start("worker", workers=n) for n in (1, 2)]}
    doomed, client = (replica.wait_ready().client for replica in replicas)
    wait_until(lambda: len(client.get("/v1/status").json()["workers"]) == 2)

    faults = [installation.fault("hold") for _ in range(3)]
    keys = [{"Idempotency-Key": f"key{number}"} for number in range(3)]
    ids = [submit(doomed, "sample", fault.request, headers=key) for fault, key in zip(faults, keys, strict=True)]
    for fault in faults:  # workers of different sizes each fill their own slots
        fault.started()
    replicas[0].kill()
    assert submit(client, "sample", faults[0].request, headers=keys[0]) == ids[0]

    larger = max(client.get("/v1/status").json()["workers"], key=lambda worker: worker["slots"])
    workers.pop(larger["pid"]).kill()
    for fault in faults:
        fault.lift()
    jobs = [
        assert_undisturbed(installation, client, job, fault.request) for job, fault in zip(ids, faults, strict=True)
    ]
    assert sorted(job["attempts"] for job in jobs) == [1, 2, 2]
    assert_each_ended_once(installation)

    (survivor,) = workers.values()
    fault = installation.fault("hold")
    draining = submit(client, "sample", fault.request)
    fault.started()
    survivor.process.terminate()
    fault.lift()
    assert survivor.process.wait(60) == 0
    assert finished(client, draining)["attempts"] == 1
    assert "No worker" in client.post("/v1/jobs/sample", json=coin()).json()["progress"]["reason"]


def test_a_ticket_whose_handling_broke_off_is_replaced(tmp_path):
    with Installation(tmp_path) as installation:
        client = installation.serve(workers=0).client
        job_id = submit(client, "sample", coin())
        with installation.storage.database.write() as connection:
            assert connection.exec_driver_sql("UPDATE workflow_status SET status = 'ERROR'").rowcount == 1
        installation.work()
        assert_undisturbed(installation, client, job_id, coin())


def test_a_job_fails_with_a_reason_if_no_pool_process_can_start(tmp_path):
    (tmp_path / "stillborn").touch()
    with Installation(tmp_path) as installation:
        client = installation.serve().client
        assert "before it could begin" in finished(client, submit(client, "sample", coin()))["problem"]["detail"]
        (tmp_path / "stillborn").unlink()
        run_job(client, "sample", coin())


def test_a_frozen_worker_changes_nothing_when_it_wakes(installation):
    sleeper = installation.work(workers=2)
    client = installation.serve(workers=0).client
    faults = [installation.fault("wedge") for _ in range(2)]
    taken_over, deleted = (submit(client, "sample", fault.request) for fault in faults)
    for fault in faults:
        fault.started()
    with installation.storage.database.write():  # SQLite cannot take its one write lock back from a frozen holder
        sleeper.signal_all(signal.SIGSTOP)
    for fault in faults:
        fault.lift()
    relief = installation.work()
    job = assert_undisturbed(installation, client, taken_over, faults[0].request)
    assert client.delete(f"/v1/jobs/{deleted}").status_code == 204
    relief.kill()

    sleeper.signal_all(signal.SIGCONT)
    wait_until(lambda: not any(fault.pid for fault in faults))
    later = run_job(client, "sample", coin())["id"]  # it is a worker again
    assert assert_undisturbed(installation, client, taken_over, faults[0].request) == job
    assert set(installation.query("SELECT holder FROM chunks")) == {taken_over, later}


def test_a_server_that_could_not_write_carries_on_when_it_can(tmp_path):
    with Installation(tmp_path) as installation:
        server = installation.serve()
        fault = installation.fault("hold")
        done, running = run_job(server.client, "sample", coin()), submit(server.client, "sample", fault.request)
        writers = (server.process.pid, fault.started())
        for pid in writers:  # no write can land past this offset, as on a full disk; the short log is spared
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**15, resource.RLIM_INFINITY))
        fault.lift()
        assert server.client.post("/v1/jobs/sample", json=coin()).status_code == 507
        assert finished(server.client, done["id"]) == done
        wait_until(lambda: "waiting for the database" in server.log)
        for pid in writers:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert finished(server.client, running)["problem"]["status"] == 507
        assert_undisturbed(installation, server.client, submit(server.client, "sample", coin(2)), coin(2))
        assert installation.query("PRAGMA integrity_check") == ["ok"]


def test_postgresql_restarted_under_load(postgresql, tmp_path):
    with Installation(tmp_path, postgresql.new_database(), worker_expiry_seconds=2, workers=2) as installation:
        client = installation.serve().client
        fault = installation.fault("hold")
        requests = [fault.request, *map(coin, range(20))]
        ids = [submit(client, "sample", request) for request in requests]
        fault.started()
        postgresql.crash()
        try:
            fault.lift()  # so it finishes with nowhere to put its result
            for refused in (client.post("/v1/jobs/sample", json=coin()), client.get("/ready")):
                assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert client.post("/v1/posterior", json=coin()).is_success
            assert client.get("/metrics").is_success
            wait_until(lambda: fault.pid is None)
        finally:
            postgresql.start()
        for job_id, request in zip(ids, requests, strict=True):
            assert_undisturbed(installation, client, job_id, request)
        assert finished(client, ids[0])["attempts"] == 1
        assert_each_ended_once(installation)


def test_a_sampler_killed_mid_run_gives_the_same_draws_the_second_time(installation):
    statements = ["x[20] ~ student_t(5, 0, 1)"]
    request = {"model": {"type": "custom", "statements": statements}, "seed": 3}
    request["method"] = {"type": "nuts", "warmup": 50_000, "draws": 50}
    doomed = installation.serve(cores=2)
    job_id = submit(doomed.client, "sample", request)
    wait_until(lambda: installation.query("SELECT fraction FROM jobs") != [0])
    doomed.kill()
    client = installation.serve(cores=1).client
    assert assert_undisturbed(installation, client, job_id, request)["attempts"] == 2
