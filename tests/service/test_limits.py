"""Limits and overload, on a real server whose memory is capped."""

import json
import re
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from service.cores import CoreShare
from service.http.simulations import HUGE_BODY_BYTES
from service.settings import Settings
from tests.support.installation import Installation, coin
from tests.support.jobs import run_job
from tests.support.servers import ROOT, wait_until

JSON = {"Content-Type": "application/json"}
HEADROOM_BYTES = 2**29


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    limits = {"max_simulations": 2, "max_rows": 3_000_000, "max_incoming_bytes": 3 * 2**20}
    with Installation(tmp_path_factory.mktemp("limits"), **limits) as site:
        site.server = site.serve()
        pid = site.server.process.pid
        in_use = 1024 * int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        resource.prlimit(pid, resource.RLIMIT_DATA, (in_use + HEADROOM_BYTES,) * 2)
        yield site


def flips(count, value=1):
    return {"model": {"type": "binomial", "data": {"values": [value] * count}}}


PAST_A_LIMIT = {
    "body": ("posterior", lambda: (b" " * 2**20 for _ in range(65)), 413, "BAYESD_MAX_BODY_BYTES"),
    "nesting": ("posterior", lambda: b'{"model":' * 100_000, 400, "200 levels"),
    "rows": ("posterior", lambda: flips(3_000_001), 422, "3,000,000"),
    "errors": ("posterior", lambda: flips(500_000, "x"), 422, "/model/data/values/0"),
    "unknown fields": ("posterior", lambda: {f"{n}": 0 for n in range(250_000)}, 422, "no such field"),
    "expression depth": ("posterior", lambda: coin(quantities={"q": "-" * 5000 + "p"}), 422, "200"),
    "draws in a reply": ("sample", lambda: coin(method={"type": "exact", "draws": 10**7}), 422, "20,000,000"),
    "batch": ("batch/posterior", lambda: {"items": [{}] * 1_000_000}, 413, "BAYESD_MAX_BATCH_ITEMS"),
    "time": ("posterior", lambda: coin(time_limit_seconds=601), 422, "BAYESD_MAX_SYNC_SECONDS"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_refusal_names_the_limit(site, limit):
    route, make_body, status, words = PAST_A_LIMIT[limit]
    body = make_body()
    content = json.dumps(body) if isinstance(body, dict) else body
    reply = site.server.client.post(f"/v1/{route}", content=content, headers=JSON, timeout=30)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True), reply.text


def test_a_huge_body_is_answered_like_any_other(site):
    body = flips(HUGE_BODY_BYTES // 2)
    result = site.server.client.post("/v1/posterior", json=body).json()
    assert result["posterior"] == {"type": "beta", "alpha": HUGE_BODY_BYTES // 2 + 1, "beta": 1}
    assert run_job(site.server.client, "posterior", body)["result"]["posterior"]["posterior"] == result["posterior"]


def test_large_bodies_cannot_all_arrive_at_once(site):
    padded = json.dumps(coin()).encode() + b" " * 2**21
    sent, go_on = threading.Event(), threading.Event()

    def stalled():
        yield padded
        sent.set()
        go_on.wait(60)

    def post(content):
        return site.server.client.post("/v1/posterior", content=content, headers=JSON)

    with ThreadPoolExecutor() as threads:
        first = threads.submit(post, stalled())
        try:
            sent.wait(60)
            time.sleep(0.5)  # for the server to read what was sent
            wait_until(lambda: "BAYESD_MAX_INCOMING_BYTES" in post(padded).text)
            assert post(json.dumps(coin())).is_success
        finally:
            go_on.set()
    assert first.result().is_success
    assert post(padded).is_success


def test_work_stops_at_its_time_limit_and_points_to_the_job_route(site):
    problem = site.server.client.post(
        "/v1/sample", json=site.fault("hold").request | {"time_limit_seconds": 0.05}
    ).json()
    assert problem["code"] == "time-limit"
    assert "/v1/jobs/sample" in problem["detail"]


def test_work_stops_when_its_caller_hangs_up(site):
    fault = site.fault("hold")
    with pytest.raises(httpx.ReadTimeout):
        site.server.client.post("/v1/sample", json=fault.request, timeout=0.5)
    wait_until(lambda: 'route="/v1/sample",status="499"' in site.server.client.get("/metrics").text, seconds=20)
    assert fault.pid is None


def test_overload_refuses_simulations_and_nothing_else(site):
    client, faults = site.server.client, [site.fault("hold") for _ in range(2)]
    with ThreadPoolExecutor() as threads:
        held = [threads.submit(client.post, "/v1/sample", json=fault.request) for fault in faults]
        for fault in faults:
            fault.started()
        refused = client.post("/v1/sample", json=coin())
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").is_success
        assert client.post("/v1/posterior", json=coin()).is_success
        run_job(client, "sample", coin())
        for fault in faults:
            fault.lift()
        assert [reply.result().status_code for reply in held] == [200, 200]


def test_simulations_share_the_cores():
    cores = CoreShare(4)
    with cores.busy():
        assert cores.threads() == 4
        with cores.busy():
            assert cores.threads() == 2
            with cores.busy(), cores.busy(), cores.busy():
                assert cores.threads() == 1
        assert cores.threads() == 4


def test_the_manual_lists_every_setting():
    documented = set(re.findall(r"^\| `BAYESD_(\w+)`", (ROOT / "docs/operating.md").read_text(), re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields} | {"KERNEL_CACHE_DIR"}
