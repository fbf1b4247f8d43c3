"""Clients generated from the committed OpenAPI document drive a real server. `.ci/run` installs the generators."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import ROOT

HERE = Path(__file__).parent
DOCUMENT = ROOT / "openapi/openapi.json"
PATH = os.pathsep.join([str(HERE / ".venv/bin"), str(HERE / "node_modules/.bin"), os.environ["PATH"]])
DEBIAN_GO_LIBRARIES = "/usr/share/gocode"


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments, **variables):
        found = shutil.which(program, path=PATH) or pytest.skip(f"needs {program}")
        environment = os.environ | {"PATH": PATH, "NO_PROXY": "127.0.0.1"} | variables
        done = subprocess.run([found, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture(scope="module")
def expected(server):
    """Beta(11, 14), then Beta(12, 18); and P(Beta(2, 1) > Beta(1, 2)) = 5/6. Draws and seeds must lose no bit."""
    prior, data = {"type": "beta", "alpha": 4, "beta": 6}, {"successes": 7, "trials": 15}
    body = {"model": {"type": "binomial", "prior": prior, "data": data}, "seed": 2**53 - 1}
    return {
        "mean": pytest.approx(11 / 25, rel=1e-14),
        "next_mean": pytest.approx(12 / 30, rel=1e-14),
        "probability_best": pytest.approx(5 / 6),
        "seed": 2**53 - 1,
        "last_draw": server.client.post("/v1/sample", json=body).json()["draws"]["p"][3][999],
        "problem": "invalid-request",
        "rows": 2,
    }


def test_python(run, server, expected, tmp_path):
    options = ["--meta=none", "--output-path=bayesd_client", "--fail-on-warning"]
    run("openapi-python-client", "generate", "--path", DOCUMENT, *options)
    assert json.loads(run("python", shutil.copy(HERE / "drive.py", tmp_path), server.url)) == expected


def test_typescript(run, server, expected, tmp_path):
    run("openapi-typescript", DOCUMENT, "--output", "bayesd.d.ts")
    (tmp_path / "node_modules").symlink_to(HERE / "node_modules")
    shutil.copy(HERE / "package.json", tmp_path)
    run("tsc", "--strict", "--target", "es2022", "--module", "nodenext", shutil.copy(HERE / "drive.ts", tmp_path))
    assert json.loads(run("node", "drive.js", server.url)) == expected


def test_go(run, server, expected, tmp_path):
    options = "packageName=bayesd,useOneOfDiscriminatorLookup=true,disallowAdditionalPropertiesIfNotPresent=false"
    run("openapi-generator-cli", "generate", "-i", DOCUMENT, "-g", "go", "-o", "src/bayesd", "-p", options)
    libraries = os.pathsep.join([str(tmp_path), DEBIAN_GO_LIBRARIES])
    printed = run("go", "run", HERE / "drive.go", server.url, GO111MODULE="off", GOPATH=libraries)
    assert json.loads(printed) == expected
