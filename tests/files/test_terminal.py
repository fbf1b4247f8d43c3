"""`bayesd run`, as a real process."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support.servers import ROOT

COMMAND = [sys.executable, "-m", "service", "run"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm", "COLUMNS": "120"}
MODEL = {"type": "binomial", "prior": {"type": "beta", "alpha": 4, "beta": 6}, "data": {"successes": 7, "trials": 15}}


def piped(*arguments, body=None):
    return subprocess.run(
        [*COMMAND, *arguments], input=json.dumps(body), env=ENVIRONMENT, capture_output=True, text=True
    )


def on_a_terminal(operation, body, folder):
    (folder / "request.json").write_text(json.dumps(body))
    screen, device = pty.openpty()
    command = [*COMMAND, operation, folder / "request.json"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=device, stdout=device, stderr=device) as process:
        os.close(device)
        shown = b""
        try:
            while piece := os.read(screen, 4096):
                shown += piece
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def test_piped_it_prints_what_the_server_would(client):
    body = {"model": MODEL, "method": {"type": "exact", "draws": 5}, "seed": 3}
    run = piped("sample", "-", body=body)
    assert (run.returncode, run.stderr) == (0, "")
    assert json.loads(run.stdout) == client.post("/v1/sample", json=body).json()


def test_a_problem_gives_its_json_and_a_failing_status():
    run = piped("posterior", "-", body={"model": MODEL | {"data": {"successes": 16, "trials": 15}}})
    assert run.returncode == 1
    assert json.loads(run.stdout)["code"] == "invalid-request"
    assert "/model/data" in run.stderr


def test_an_unknown_operation_lists_the_known_ones():
    run = piped("posteriors", "-")
    assert run.returncode == 2
    assert "sample" in run.stderr


def test_a_terminal_gets_a_progress_bar_a_verdict_and_a_table(tmp_path):
    data = {"counts": [10, 13], "labels": ["red", "\x1b]0;title\x07"]}
    shown = on_a_terminal(
        "sample", {"model": {"type": "multinomial", "data": data, "prior": {"type": "flat"}}}, tmp_path
    )
    assert "\x1b]" not in shown
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown)
    assert re.search(r"━.*drawing", text)
    assert "p[red] is about 0.438, and lies between 0.256 and 0.634 with 95% probability." in text
    assert re.search(r"\np\[red\] +0\.440 +0\.097 +0\.438 +0\.256 to 0\.634", text)


def test_a_dataset_is_a_file_beside_the_request(tmp_path):
    (tmp_path / "days.csv").write_text("Sales\nday;sold\n1;3\n2;closed\n3;5\n")
    model = {"type": "custom", "statements": ["rate ~ gamma(2, 1)", "sold ~ poisson(rate)"], "observed": ["sold"]}
    data = {"dataset": "days.csv?missing_values=closed", "missing": "drop"}
    (tmp_path / "request.json").write_text(json.dumps({"model": model | {"data": data}, "seed": 1}))
    result = json.loads(piped("posterior", tmp_path / "request.json").stdout)
    assert result["parameters"]["rate"]["mean"] == pytest.approx(10 / 3, abs=0.15)
    assert result["warnings"][0]["code"] == "title-skipped"
