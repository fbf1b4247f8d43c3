"""Every error is a problem that says what is wrong, and where."""

import json

import pytest

from engine.errors import NotConverged
from service.encoding import to_json
from service.logs import configure_logging
from service.problems import as_problem
from tests.support.installation import coin

JSON = {"Content-Type": "application/json"}


def binomial(**data):
    return {"model": {"type": "binomial", "data": data}}


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        (binomial(successes=True, trials=3), "/model/data/successes"),
        (binomial(successes="1", trials=3), "/model/data/successes"),
        (binomial(successes=1, trials=2.5), "/model/data/trials"),
        (binomial(values=[0, 1, None]), "/model/data/values/2"),
        (binomial(**{"a/b~": 1}), "/model/data/a~1b~0"),
        ({"model": {"type": "binomial", "prior": {"type": "beta", "alpha": 1}}}, "/model/prior/beta"),
        ({"model": {"type": "binomial", "prior": {"type": "beta", "alpha": -1, "beta": 1}}}, "/model/prior/alpha"),
        ({"model": {"type": "binomal"}}, "/model/type"),
        ({"model": {}}, "/model/type"),
        (coin(level=float("nan")), "/level"),
        (coin(2**53), "/seed"),
        (coin(time_limit_seconds=1e9), "/time_limit_seconds"),
        (coin(quantities={"q": "nothing"}), "/quantities/q"),
        ([], ""),
    ],
)
@pytest.mark.parametrize("route", ["/v1/posterior", "/v1/jobs/posterior"])
def test_bad_input_is_pointed_at(client, route, body, pointer):
    problem = client.post(route, content=json.dumps(body), headers=JSON).json()
    assert (problem["status"], problem["code"]) == (422, "invalid-request")
    assert [error["pointer"] for error in problem["errors"]] == [pointer]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"job": "\\ud800"}', b"[" * 100_000], ids=range(5))
def test_a_body_that_is_not_json(client, body):
    assert client.post("/v1/posterior", content=body, headers=JSON).json()["code"] == "malformed-json"


def test_the_frameworks_own_errors_are_problems_too(client):
    assert client.get("/v1/nothing").json()["code"] == "not-found"
    assert client.get("/v1/jobs/%00").json()["code"] == "not-found"
    assert client.get("/v1/jobs/x?wait=nan").json()["errors"][0]["pointer"] == "/wait"
    assert client.get("/v1/posterior").headers["Allow"] == "POST"
    assert "Content-Type: application/json" in client.post("/v1/posterior", data={"a": "b"}).json()["detail"]


def test_not_converged_carries_its_diagnostics_as_strict_json():
    document = as_problem(NotConverged("Try this.", {"r_hat": float("inf"), "divergences": 3})).document
    assert json.loads(to_json(document))["diagnostics"] == {"r_hat": None, "divergences": 3}


def test_a_bug_is_logged_without_its_message(capsys):
    configure_logging()
    try:
        float("a caller's data")
    except ValueError as error:
        problem = as_problem(error)
    logged = capsys.readouterr().err
    assert problem.status == 500
    assert json.loads(logged)["exception"] == "ValueError"
    assert "caller" not in logged + problem.detail


def test_every_reply_has_a_request_id(client):
    assert client.get("/v1/nothing", headers={"X-Request-Id": "mine-1"}).headers["X-Request-Id"] == "mine-1"
    made = [client.get("/health", headers={"X-Request-Id": "a b"}).headers["X-Request-Id"] for _ in range(2)]
    assert len({*made, "a b"}) == 3


def test_metrics_count_requests_by_route_and_not_by_path(client):
    client.get("/v1/jobs/some-id")
    metrics = client.get("/metrics").text
    assert 'bayesd_request_seconds_count{method="GET",route="/v1/jobs/{id}",status="404"}' in metrics
    assert "some-id" not in metrics


def test_a_bad_item_in_a_batch_fails_alone(client):
    items = [coin(), binomial(successes=4, trials=3), 7, coin(level=float("inf")), binomial(successes=1.0, trials=9)]
    outcomes = client.post("/v1/batch/posterior", content=json.dumps({"items": items}), headers=JSON).json()["items"]
    for item, outcome in zip(items, outcomes, strict=True):
        alone = client.post("/v1/posterior", content=json.dumps(item), headers=JSON)
        assert outcome == {"result" if alone.is_success else "problem": alone.json()}
    assert ["result" in outcome for outcome in outcomes] == [True, False, False, False, True]
    assert client.post("/v1/batch/posterior", json={"items": []}).json() == {"items": []}
    assert client.post("/v1/batch/posterior", json={"item": []}).status_code == 422


def test_a_value_in_place_of_an_object_is_told_the_fields(client):
    reply = client.post("/v1/posterior", json={"model": {"type": "binomial", "data": [7, 15]}})
    assert "whose fields are `successes`, `trials`" in reply.json()["errors"][0]["detail"]
