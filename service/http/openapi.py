"""The OpenAPI document: what FastAPI makes of the routes, completed and made fit for client generators."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from service import problems
from service.http.gateway import OPEN_PATHS
from service.http.generators import suit_generators

_REFERENCE = "#/components/schemas/{model}"

# Declared on every route.
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {
        "description": description,
        "content": {problems.MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="ProblemDetails")}}},
    }
    for statuses, description in {
        400: "The request cannot be read.",
        401: "The API key is missing or wrong.",
        403: "A server without keys refuses other hosts' names and other sites' pages.",
        404: "There is no such job, dataset or route.",
        409: "The job is not in a state that allows this.",
        413: "The request is larger than a limit.",
        415: "The body has the wrong media type.",
        422: "The request is invalid, or has no answer that can be trusted.",
        429: "The caller has too much work waiting. See `Retry-After`.",
        503: "The server is starting, overloaded or without its database. See `Retry-After`.",
        507: "The storage is full.",
    }.items()
}

_body_schemas: dict[str, type[BaseModel]] = {}


def json_body(schema: type[BaseModel], examples: Mapping[str, Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route that parses its own body."""
    _body_schemas[schema.__name__] = schema
    content = {
        "schema": {"$ref": _REFERENCE.format(model=schema.__name__)},
        "examples": {title: {"summary": title, "value": body} for title, body in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def build_document(api: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=api.title,
        version=api.version,
        description=api.description,
        routes=api.routes,
        separate_input_output_schemas=False,
    )
    components = document.setdefault("components", {})
    replies = components.get("schemas", {})
    models: list[type[BaseModel]] = [problems.ProblemDetails, *_body_schemas.values()]
    requests = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)[1]["$defs"]
    for name, schema in replies.items():
        if requests.get(name, schema).get("properties", {}).keys() != schema.get("properties", {}).keys():
            raise TypeError(f"Two different schemas are named {name}.")
        if schema.get("additionalProperties") is False:  # a client would refuse a reply that had gained a field
            del schema["additionalProperties"]
    components["schemas"] = dict(sorted((requests | replies).items()))

    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": "An API key."}}
    for path, routes in document["paths"].items():
        for route in routes.values():
            if path not in OPEN_PATHS:
                route["security"] = [{"key": []}, {}]
    suit_generators(document)
    return document
