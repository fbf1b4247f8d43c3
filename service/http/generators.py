"""Changes to the OpenAPI document that leave its meaning alone, but give better generated clients."""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_FORMATS = {"number": "double", "integer": "int64"}  # without them, Go and Java clients use 32 bits
_NULL = {"type": "null"}
# The widest union of the schemas whose names end in one of these words is named after it.
_UNIONS = {
    "Model": "A model, with its prior and data. `type` says which.",
    "Method": "A way to compute the posterior. `type` says which.",
    "Prior": "A prior or a posterior. `type` says which.",
    "Loss": "What a wrong choice costs. `type` says which.",
}


def suit_generators(document: Schema) -> None:
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        for part in _parts(schema):
            _widen(part)
            if part is not schema:  # generators name types after titles, which Pydantic makes up for every field
                part.pop("title", None)
            # openapi-typescript makes a field with a default required, so the description carries it.
            default, description = part.pop("default", None), part.get("description", "")
            if default not in (None, [], {}) and "default" not in description:
                part["description"] = f"{description} By default `{json.dumps(default)}`.".lstrip()
    _name_unions(schemas)

    for routes in document["paths"].values():
        for route in routes.values():
            for parameter in route.get("parameters", ()):
                schema = parameter["schema"]
                if _NULL in schema.get("anyOf", ()):  # a parameter can be left out, but never be null
                    schema.update(schema.pop("anyOf")[0])
                for part in _parts(schema):
                    _widen(part)
                schema.pop("title", None)


def _widen(schema: Schema) -> None:
    if schema.get("type") in _FORMATS:
        schema.setdefault("format", _FORMATS[schema["type"]])


def _name_unions(schemas: dict[str, Schema]) -> None:
    """Or a generator makes a type for each use, named after whichever field it met first."""
    unions = [part for schema in schemas.values() for part in _parts(schema) if "discriminator" in part]
    for word, description in _UNIONS.items():
        alike = [union for union in unions if "oneOf" in union and union["oneOf"][0].get("$ref", "").endswith(word)]
        if not alike:
            continue
        widest = max(alike, key=lambda union: len(union["oneOf"]))
        named = {"oneOf": widest["oneOf"], "discriminator": widest["discriminator"], "description": description}
        schemas[f"Any{word}"] = named
        for union in alike:
            if union["oneOf"] == named["oneOf"]:
                del union["oneOf"], union["discriminator"]
                union["$ref"] = f"#/components/schemas/Any{word}"


def _parts(schema: Any) -> Iterator[Schema]:
    """A schema and every schema written inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties"), *schema.get("properties", {}).values()]
    for part in [*inner, *schema.get("anyOf", ()), *schema.get("oneOf", ())]:
        yield from _parts(part)
