"""A throw-away PostgreSQL server on loopback, and PgBouncer in front of it."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.rig.programs import require

# Neither program will run as root.
_RUN_AS = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


def _programs():
    return require("postgres").resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _wait_for(url, process):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Postgres:
    def __init__(self, folder):
        self.folder, self.port, self.password = folder, free_port(), secrets.token_hex(12)
        (folder / "password").write_text(self.password)
        options = ["-U", "tester", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [_programs() / "initdb", *options, f"--pwfile={folder}/password", folder / "data"],
            check=True,
            stdout=subprocess.DEVNULL,
            **_RUN_AS,
        )

    def url(self, database="postgres", port=None):
        return f"postgresql://tester:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def start(self):
        options = ["-D", self.folder / "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(
            [_programs() / "postgres", *options], stderr=subprocess.DEVNULL, **_RUN_AS
        )
        _wait_for(self.url(), self.process)

    def crash(self):
        """Every server process quits at once, with no checkpoint, so `start` has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def query(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.query(f"CREATE DATABASE {name}")
        return name

    @contextmanager
    def bouncer(self, database):
        """Yields a URL that reaches `database` through PgBouncer, pooling by transaction."""
        program = require("pgbouncer")
        port, config = free_port(), self.folder / "pgbouncer.ini"
        config.write_text(
            f"[databases]\n{database} = host=127.0.0.1 port={self.port} user=tester "
            f"password={self.password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        )
        with subprocess.Popen([program, "-q", config], **_RUN_AS) as process:
            try:
                _wait_for(self.url(database, port), process)
                yield self.url(database, port)
            finally:
                process.kill()


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory(prefix="guard402-postgres-") as folder:
        if _RUN_AS:
            shutil.chown(folder, _RUN_AS["user"])
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()
