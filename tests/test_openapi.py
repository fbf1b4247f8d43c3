import json
import re

import pytest

from tests.support.servers import ROOT


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def routes(document):
    return [route for methods in document["paths"].values() for route in methods.values()]


def test_the_committed_document_is_current(document):
    assert json.loads((ROOT / "openapi/openapi.json").read_text()) == document, "run `make openapi`"


def test_every_reference_resolves(document):
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert referred == set(document["components"]["schemas"])


def test_schemas_have_plain_names(document):
    assert [name for name in document["components"]["schemas"] if not name.isalnum()] == []


def test_every_route_has_its_own_id_and_a_description(document):
    ids = [route["operationId"] for route in routes(document)]
    assert len(set(ids)) == len(ids)
    assert [name for name in ids if re.search("_(get|post|delete)$", name)] == []
    assert [route["operationId"] for route in routes(document) if not route.get("description")] == []


def test_every_schema_and_field_has_a_description(document):
    schemas = document["components"]["schemas"]
    fields = {f"{name}.{key}": part for name in schemas for key, part in schemas[name].get("properties", {}).items()}
    assert [n for n, part in (schemas | fields).items() if "description" not in part and not n.endswith(".type")] == []


def test_numbers_are_64_bits_wide(document):
    properties = json.dumps(document["components"]["schemas"])
    assert properties.count('"type": "number"') == properties.count('"format": "double"')
    assert properties.count('"type": "integer"') == properties.count('"format": "int64"')
