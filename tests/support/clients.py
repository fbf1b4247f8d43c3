"""The application in this process, behind a client that holds every reply to its schema."""

import contextlib

from fastapi.routing import iter_route_contexts
from pydantic import TypeAdapter
from starlette.testclient import TestClient

from service import problems
from service.app import create_app
from service.settings import Settings
from tests.support.servers import COLD_START_SECONDS


@contextlib.contextmanager
def local_client(workers=0, **settings):
    """Only one client at a time may have workers, because DBOS allows a process only one consumer."""
    app = create_app(Settings(workers=workers, **settings))
    routes = [route for route in iter_route_contexts(app.api.routes) if getattr(route, "response_model", None)]

    def check(reply):
        request, media_type = reply.request, reply.headers.get("content-type")
        if reply.is_error:
            assert media_type == problems.MEDIA_TYPE
            problem = problems.ProblemDetails.model_validate_json(reply.read(), strict=True, extra="forbid")
            assert problem.status == reply.status_code != 500
        elif media_type == "application/json":
            for route in routes:
                if request.method in route.methods and route.path_regex.match(request.url.path):
                    TypeAdapter(route.response_model).validate_json(reply.read(), strict=True, extra="forbid")

    with TestClient(app, base_url="http://127.0.0.1") as client:
        assert app.api.state.runtime.ready.wait(COLD_START_SECONDS)
        client.event_hooks["response"].append(check)
        yield client
