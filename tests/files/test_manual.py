"""Every request in the manual and every example in the OpenAPI document is run against a real server."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.servers import ROOT

DOCUMENTED_URL = "http://127.0.0.1:8000"
DOCUMENT = json.loads((ROOT / "openapi/openapi.json").read_text())
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]

# Notes the status of each reply, whatever the page then does with it.
PRELUDE = f"""
set -eo pipefail
curl() {{
    local headers; headers=$(mktemp -p "$NOTES")
    command curl --silent --show-error --noproxy '*' --dump-header "$headers" "$@"
    grep '^HTTP/' "$headers" | tail -n 1 | cut -d ' ' -f 2 >> "$NOTES/statuses"
}}
bayesd() {{ {shlex.quote(sys.executable)} -m service "$@"; }}
"""


def requests_in(page):
    """The `sh` blocks that ask the server something, or that use `bayesd run`."""
    blocks = re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if (DOCUMENTED_URL in block and "curl" in block) or "bayesd run " in block]


def run_in_shell(blocks, server, folder):
    """Each block's statuses, and what it printed."""
    if missing := [program for program in ("bash", "curl", "jq") if not shutil.which(program)]:
        pytest.skip(f"needs {missing[0]}")
    notes = folder / ".notes"
    notes.mkdir()
    script = PRELUDE + "".join(f'{block}\necho end >> "$NOTES/statuses"\nprintf "\\0"\n' for block in blocks)
    script = script.replace(DOCUMENTED_URL, server.url)
    environment = os.environ | {"NOTES": str(notes), "PYTHONPATH": str(ROOT)}
    shell = subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, timeout=600)
    outputs = shell.stdout.decode(errors="replace").split("\0")
    assert shell.returncode == 0, f"{blocks[len(outputs) - 1]}\n{outputs[-1][:2000]}\n{shell.stderr.decode()}"
    statuses = (notes / "statuses").read_text().split("end\n")
    return [(found.split(), output) for found, output in zip(statuses, outputs, strict=True)][:-1]


@pytest.mark.parametrize("page", list(filter(requests_in, PAGES)), ids=lambda page: page.name)
def test_every_request_in_the_manual_works(page, server, tmp_path):
    """A block that shows a refusal says so in a comment: `# 422`."""
    blocks = requests_in(page)
    for block, (statuses, output) in zip(blocks, run_in_shell(blocks, server, tmp_path), strict=True):
        refusals = [status for status in statuses if int(status) >= 400]
        assert refusals == re.findall(r"# ([45]\d\d)\b", block), f"{block}\n{output[:2000]}"
        assert '"status":"failed"' not in output, f"{block}\n{output[:2000]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_root_gives_a_command_that_works(server, tmp_path):
    (command,) = re.findall(r"^ +(curl .*)$", server.client.get("/").text, re.MULTILINE)
    [(_, output)] = run_in_shell([command], server, tmp_path)
    assert json.loads(output)["parameters"]["p"]["mean"] == pytest.approx(8 / 17)


def examples():
    for path, routes in DOCUMENT["paths"].items():
        for media_type, content in routes.get("post", {}).get("requestBody", {}).get("content", {}).items():
            for title, example in content.get("examples", {}).items():
                yield pytest.param(path, media_type, example["value"], id=f"{path} {title}")


@pytest.mark.parametrize(("path", "media_type", "body"), list(examples()))
def test_every_example_in_the_reference_works(client, path, media_type, body):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = client.post(path, content=content, headers={"Content-Type": media_type})
    assert reply.is_success, reply.text
    assert [item for item in reply.json().get("items", ()) if item.get("problem")] == []
    if reply.status_code == 202:
        job = client.get(reply.headers["Location"], params={"wait": 60}).json()
        assert job["status"] == "succeeded", job["problem"]
        assert client.get(f"/v1/jobs/{job['id']}/report").status_code == 200


def test_every_route_that_takes_a_body_has_an_example():
    with_body = {path for path, routes in DOCUMENT["paths"].items() if "requestBody" in routes.get("post", {})}
    assert with_body == {example.values[0] for example in examples()}
