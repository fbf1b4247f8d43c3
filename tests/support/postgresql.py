"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.servers import free_port

_CANDIDATES = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
PROGRAMS = next((Path(program).resolve().parent for program in _CANDIDATES if program), None)


class PostgreSQL:
    def __init__(self, fsync=True):
        self._fsync = fsync
        self._folder = Path(tempfile.mkdtemp())
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._port = free_port()
        self._numbers = itertools.count()
        if self._user:
            shutil.chown(self._folder, self._user)

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -k {self._folder} -h 127.0.0.1 -c fsync={self._fsync}"
        self._run("pg_ctl", "-o", options, "-l", self._folder / "log", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def new_database(self):
        """The URL of an empty database."""
        server, name = f"postgresql://bayesd@127.0.0.1:{self._port}", f"test{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __enter__(self):
        self._run("initdb", "--username=bayesd", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self._folder)
