import io

import polars as pl
import pytest

from tests.support.clients import local_client
from tests.support.servers import ROOT

SALES = "shop;price;sold\nnorth;2,5;31\nsouth;2,9;\nnorth;3,1;19\n"


def test_an_upload_is_described_until_it_is_deleted(client):
    reply = client.post("/v1/datasets", content=SALES, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.status_code == 201
    dataset = reply.json()
    assert dataset["rows"] == 3
    assert dataset["columns"] == [
        {"name": "shop", "type": "label", "missing": 0, "levels": 2},
        {"name": "price", "type": "number", "missing": 0},
        {"name": "sold", "type": "number", "missing": 1},
    ]
    assert client.get(reply.headers["Location"]).json() == dataset
    assert dataset in client.get("/v1/datasets").json()["items"]
    assert client.delete(reply.headers["Location"]).status_code == 204
    assert client.get(reply.headers["Location"]).status_code == 404
    assert dataset not in client.get("/v1/datasets").json()["items"]


def test_a_parquet_list_column_is_a_matrix(client):
    file = io.BytesIO()
    pl.DataFrame({"X": [[1, 2, 3], [4, 5, 6]]}).write_parquet(file)
    dataset = client.post("/v1/datasets", content=file.getvalue()).json()
    assert dataset["columns"] == [{"name": "X", "type": "matrix", "missing": 0, "width": 3}]


def test_a_damaged_parquet_file_that_aborts_polars_leaves_the_server_running(server):
    reply = server.client.post("/v1/datasets", content=(ROOT / "tests/files/damaged.parquet").read_bytes())
    assert (reply.status_code, "damaged" in reply.json()["detail"]) == (422, True)
    assert server.is_ready()


def test_the_advice_in_a_refusal_can_be_pasted_into_the_address(client):
    content = "y\n1\n2\n#DIV/0!\n"
    problem = client.post("/v1/datasets", content=content).json()
    advice = next(word for word in problem["detail"].split() if word.startswith("missing_values="))
    dataset = client.post(f"/v1/datasets?{advice}", content=content).json()
    assert dataset["columns"] == [{"name": "y", "type": "number", "missing": 1}]


@pytest.mark.parametrize("query", ["seperator=tab", "encoding=rot13", "header_row=0"])
def test_a_bad_option_is_named(client, query):
    problem = client.post(f"/v1/datasets?{query}", content=SALES).json()
    assert [error["pointer"] for error in problem["errors"]] == ["/" + query.partition("=")[0]]


def test_a_form_is_refused_with_the_right_curl_flag(client):
    reply = client.post("/v1/datasets", files={"file": SALES})
    assert reply.status_code == 415
    assert "--data-binary" in reply.json()["detail"]


def test_limits_and_owners(tmp_path):
    ana, ben = ({"Authorization": f"Bearer {name}-key"} for name in ("ana", "ben"))
    with local_client(data_dir=tmp_path, workers=0, api_keys="ana:ana-key,ben:ben-key", max_dataset_bytes=60) as client:
        assert client.post("/v1/datasets", content=SALES * 2, headers=ana).status_code == 413
        address = client.post("/v1/datasets", content=SALES, headers=ana).headers["Location"]
        assert client.get(address, headers=ben).status_code == 404
        assert client.delete(address, headers=ben).status_code == 404
        assert client.get("/v1/datasets", headers=ben).json() == {"items": []}
        assert client.get(address, headers=ana).status_code == 200
