"""JSON in and out: a request's bytes to its schema, and a result to strict JSON."""

from typing import Any

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from engine.draws import Draws
from service.problems import Problem, invalid_request
from service.schema import RequestSchema

MOST_ERRORS = 20


def to_json(value: Any) -> bytes:
    """Non-finite numbers become null. NumPy scalars and arrays are welcome."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, default=_strided_array)


def _strided_array(array: Any) -> Any:
    return array.tolist()


def draws_by_name(draws: Draws) -> dict[str, Any]:
    """Draws as replies carry them: name → [chain][draw]. Encoded one by one, so that other threads get their turn."""
    return dict(zip(draws.element_names, (orjson.Fragment(to_json(values)) for values in draws.values), strict=True))


def parse[Schema: BaseModel](schema: type[Schema], body: bytes) -> Schema:
    try:
        return schema.model_validate_json(body)
    except ValidationError as failure:
        raise explain(failure, body) from None


def explain(failure: ValidationError, body: bytes) -> Problem:
    """A problem that points at each field at fault."""
    errors = failure.errors(include_url=False, include_input=False)[:MOST_ERRORS]
    if errors[0]["type"] == "json_invalid":
        reason = errors[0]["ctx"]["error"].replace("recursion limit exceeded", "nesting is limited to 200 levels")
        return Problem(400, "malformed-json", f"The body cannot be read as JSON: {reason}.")
    document = from_json(body)
    return invalid_request([(_path_in(document, error), _message(error)) for error in errors])


def _path_in(node: Any, error: ErrorDetails) -> list[str | int]:
    """An error's location without the names of union members, which Pydantic mixes in with the keys."""
    steps, absent = list(error["loc"]), []
    if error["type"] == "missing":
        absent = [steps.pop()]
    elif error["type"].startswith("union_tag") and error["ctx"]["discriminator"].startswith("'"):
        absent = [error["ctx"]["discriminator"].strip("'")]
    path, tag = [], None
    for step in steps:
        if step == tag:  # even if it is a key as well, as in {"type": "beta", "beta": 2}
            tag = None
        elif (isinstance(node, dict) and step in node) or (isinstance(node, list) and isinstance(step, int)):
            path.append(step)
            node = node[step]  # type: ignore[index]
            tag = node.get("type") if isinstance(node, dict) else None
    return path + absent


def _message(error: ErrorDetails) -> str:
    match error["type"]:
        case "extra_forbidden":
            return "There is no such field"
        case "union_tag_not_found":
            return "Field required"
        case "union_tag_invalid":
            return f"Input should be one of {error['ctx']['expected_tags']}"
        case "model_type" if fields := _field_names(RequestSchema, error["ctx"]["class_name"]):
            return f"Input should be an object, whose fields are {', '.join(f'`{name}`' for name in fields)}"
    return error["msg"].removeprefix("Value error, ")


def _field_names(schema: type[BaseModel], class_name: str) -> list[str]:
    """Of the subclass with this name, which is all that Pydantic's error gives."""
    if schema.__name__ == class_name:
        return list(schema.model_fields)
    return next(filter(None, (_field_names(each, class_name) for each in schema.__subclasses__())), [])
