"""Requests made from the OpenAPI document: from its schemas, and by bending its examples."""

import copy
import random

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode

from tests.fuzz import INPUTS, SEED

SHARE_AS_JOBS = 0.04
NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    0.5,
    -0.0,
    1e-9,
    1 - 1e-16,
    5e-324,
    1e-300,
    1e-30,
    1e4,
    10**6,
    10**12,
    2**53 - 1,
    1e30,
    1e300,
]
NUMBERS += [1.7e308, -1e300, -1e9, 10**30]
TEXTS = ["", " ", "0", "1/0", "\0", "é😀", "p[", "a,b", "x" * 300, "mean", "log(-1)", "1e999", "1 > 0", "flat", "auto"]


def test_requests_made_from_the_schemas(target):
    schema = schemathesis.openapi.from_dict(target.server.client.get("/openapi.json").json())
    operations = [operation.ok() for operation in schema.get_all_operations()]
    count = max(1, INPUTS // 10 // len(operations) // 2)
    for operation in operations:
        for mode in (GenerationMode.POSITIVE, GenerationMode.NEGATIVE):
            if mode is GenerationMode.NEGATIVE and not (operation.body or operation.query):
                continue  # there is nothing to get wrong

            @seed(SEED)
            @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def send(case):
                request = case.as_transport_kwargs(base_url=target.server.url)
                options = {name: request[name] for name in ("params", "json") if request.get(name) is not None}
                headers = {name: str(value).strip().encode() for name, value in request["headers"].items()}
                target.send(request["method"], request["url"], content=request.get("data"), headers=headers, **options)

            send()
    target.assert_unharmed()


def places(node):
    """Every (container, key) in a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def bend(body, donors, choose):
    """Change one thing, mostly in a way that keeps its type, so that the request reaches the engine."""
    container, key = choose.choice(list(places(body)))
    value, roll = container[key], choose.random()
    if roll < 0.1:
        del container[key]
    elif roll < 0.3 and isinstance(container, dict):  # borrow a field from an object like this one
        name, value = choose.choice([*choose.choice(donors[key]).items()] if key in donors else [(key, None)])
        container[name] = copy.deepcopy(value)
    elif isinstance(value, list):
        container[key] = choose.choice([[], value[:1], value[:1] * len(value), value[::-1], value * 2, value[1:]])
    elif isinstance(value, int | float):
        container[key] = choose.choice([*NUMBERS, value + 1, -value])
    elif isinstance(value, str) and roll < 0.5:
        container[key] = choose.choice(TEXTS)
    elif key in donors:
        container[key] = copy.deepcopy(choose.choice(donors[key])[key])


def test_examples_bent_out_of_shape(target):
    examples = [
        (path, example["value"])
        for path, routes in target.server.client.get("/openapi.json").json()["paths"].items()
        for content in routes.get("post", {}).get("requestBody", {}).get("content", {}).values()
        for example in content.get("examples", {}).values()
        if isinstance(example["value"], dict) and not path.startswith(("/v1/jobs", "/v1/batch"))
    ]
    donors = {}
    for container, key in places([body for _, body in examples]):
        if isinstance(container, dict):
            donors.setdefault(key, []).append(container)
    choose = random.Random(SEED)
    for _ in range(INPUTS * 4 // 10):
        path, body = copy.deepcopy(choose.choice(examples))
        for _ in range(choose.randint(1, 3)):
            if body:
                bend(body, donors, choose)
        reply, follow = target.post(path, body), choose.random() < SHARE_AS_JOBS
        if follow and reply and reply.is_success:
            target.follow_as_job(path, body)
    target.assert_unharmed()
