"""The image's and the Compose file's commands, run natively; and the package as it is installed."""

import json
import os
import re
import shutil
import subprocess
import sys

import yaml

from tests.support.installation import coin
from tests.support.jobs import run_job
from tests.support.servers import ROOT, Process

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def docker_command(prefix):
    """The arguments of the Dockerfile's instruction that starts so, with this Python in place of the image's."""
    program, *arguments = json.loads(re.search(rf"^{prefix} (\[.*\])$", DOCKERFILE, re.MULTILINE)[1])
    return [sys.executable, *{"python": [], "bayesd": ["-m", "service"]}[program], *arguments]


def test_the_composed_services_run_a_job(postgresql, tmp_path):
    given = {"POSTGRES_PASSWORD": "password", "BAYESD_API_KEYS": "ann:key"}
    database = {"BAYESD_DATABASE_URL": postgresql.new_database()}

    def start(name):
        environment = {
            variable: re.sub(r"\$\{(\w+):.*\}", lambda match: given.get(match[1], ""), value)
            for variable, value in COMPOSE[name]["environment"].items()
        }
        assert environment.keys() > database.keys()
        return Process(" ".join(COMPOSE[name]["command"]), tmp_path, environment=environment | database)

    subprocess.run(docker_command("RUN"), cwd=ROOT, check=True)
    with start("api") as api, start("worker"):
        client = api.wait_ready().client
        assert client.get("/v1/jobs").status_code == 401
        client.headers["Authorization"] = "Bearer key"
        run_job(client, "sample", coin())
        health_check, port = docker_command("    CMD"), {"BAYESD_PORT": str(api.port)}
        assert subprocess.run(health_check, env=port).returncode == 0
    assert subprocess.run(health_check, env=port, capture_output=True).returncode == 1


def test_compose_publishes_on_loopback_only_and_has_no_secret_of_its_own():
    assert [port for service in COMPOSE.values() for port in service.get("ports", ())] == ["127.0.0.1:8000:8000"]
    settings = [setting for service in COMPOSE.values() for setting in service["environment"].items()]
    secrets = [value for name, value in settings if "PASSWORD" in name or "KEYS" in name]
    assert [value for value in secrets if not re.fullmatch(r"\$\{\w+:\?.*\}", value)] == []


def test_the_installed_package_is_whole_and_its_command_runs(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    source.mkdir()
    for name in re.findall("^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, source)
    files = [path.relative_to(source) for path in source.glob("*/**/*.*")]
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", f"--target={target}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    assert [path for path in files if not (target / path).exists()] == []
    environment = os.environ | {"PYTHONPATH": str(target)}
    printed = subprocess.check_output([target / "bin/bayesd", "openapi"], cwd=tmp_path, env=environment)
    assert "/v1/posterior" in json.loads(printed)["paths"]
