import pytest
from hypothesis import settings

from tests.support.clients import local_client
from tests.support.servers import live_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """The whole service in this process. Any reply that strays from its schema, and any 500, fails the test."""
    with local_client(data_dir=tmp_path_factory.mktemp("data"), workers=1) as client:
        yield client


@pytest.fixture(scope="session")
def server():
    """A real `bayesd serve`, with `.url` and `.client`."""
    with live_server(workers=1) as server:
        yield server
