"""Who is let in."""

import pytest

from service.app import create_app
from service.auth import Authenticator, Caller
from service.problems import Problem
from service.settings import Settings
from tests.support.clients import local_client
from tests.support.installation import coin


def identify(key, **settings):
    return Authenticator(Settings(**settings)).identify("POST", {b"authorization": b"Bearer " + key})


def test_every_route_needs_a_key_but_those_that_hold_no_data(tmp_path):
    with local_client(data_dir=tmp_path, api_keys="ann:secret") as client:
        paths = client.get("/openapi.json").json()["paths"]
        replies = {(method, path): client.request(method, path) for path in paths for method in paths[path]}
        assert {path for (_, path), reply in replies.items() if reply.status_code != 401} <= {"/", "/health", "/ready"}
        assert replies["get", "/ready"].is_success and replies["get", "/health"].is_success
        assert replies["post", "/v1/posterior"].headers["WWW-Authenticate"] == "Bearer"
        for header, status in {"Bearer secret": 200, "bearer secret": 200, "secret": 401, "Bearer ann": 401}.items():
            assert client.post("/v1/posterior", json=coin(), headers={"Authorization": header}).status_code == status


def test_an_owner_outlasts_its_keys():
    assert identify(b"old", api_keys="ann:old, ann:new") == identify(b"new", api_keys="ann:new") == Caller("ann")
    with pytest.raises(Problem):
        identify(b"old", api_keys="ann:new")


def test_a_bare_key_is_its_own_owner_under_another_name():
    first, second = (identify(key, api_keys="alpha,omega") for key in (b"alpha", b"omega"))
    assert first != second
    assert "alpha" not in first.owner


@pytest.mark.parametrize("keys", ["ann:", " , ", "ann:same,bob:same"])
def test_a_faulty_list_of_keys_stops_the_server(keys):
    with pytest.raises(ValueError, match="BAYESD_API_KEYS"):
        create_app(Settings(api_keys=keys))


def test_another_address_needs_keys_or_an_explicit_choice():
    with pytest.raises(ValueError, match="without keys"):
        create_app(Settings(host="0.0.0.0"))
    assert identify(b"key", host="0.0.0.0", api_keys="ann:key").owner == "ann"
    assert identify(b"", host="0.0.0.0", no_auth=True).owner == "local"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://127.0.0.1"}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_keys_a_web_page_cannot_drive_the_server(client, headers, status):
    assert client.post("/v1/posterior", json=coin(), headers=headers).status_code == status
