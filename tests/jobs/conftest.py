import pytest

from tests.support.installation import Installation
from tests.support.postgresql import PROGRAMS, PostgreSQL


@pytest.fixture(scope="session")
def postgresql():
    if PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with PostgreSQL(fsync=False) as server:  # the tests crash processes, never the machine
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes the `database_url` of an empty database of each kind."""
    return request.getfixturevalue("postgresql").new_database if request.param == "postgresql" else lambda: None


@pytest.fixture
def installation(new_database, tmp_path):
    with Installation(tmp_path, new_database(), worker_expiry_seconds=2, drain_seconds=1) as installation:
        yield installation
