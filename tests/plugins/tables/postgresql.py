"""A PostgreSQL server on loopback. To use it, import the fixture `postgresql_url` into a test module."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

USER, PASSWORD = "analyst", "s3cret-Passw0rd"


def find_binary_directory():
    """Debian keeps the server's programs off the PATH."""
    search_path = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(search_path))
    if initdb is None:
        pytest.skip("initdb was not found: install PostgreSQL (apt-get install postgresql)")
    return Path(initdb).parent


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgresql_url():
    """The URL, with password, of an empty database. Both psycopg.connect and SQLAlchemy accept it."""
    binary_directory, port = find_binary_directory(), find_free_port()
    server_user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    # pytest's own temporary directories are private to the user who runs the tests.
    with TemporaryDirectory(prefix="htefs-postgresql-") as directory:

        def run_program(name, *arguments):
            command = [binary_directory / name, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=directory, user=server_user, check=True, stdout=subprocess.DEVNULL)

        Path(directory, "password").write_text(PASSWORD)
        if server_user:
            shutil.chown(directory, server_user)
            shutil.chown(Path(directory, "password"), server_user)
        authentication = f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256"
        run_program("initdb", *authentication, "--encoding=UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories='' -c fsync=off"
        run_program("pg_ctl", "start", "--wait", "--log=server.log", f"--options={options}")
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "--wait", "--mode=immediate")
