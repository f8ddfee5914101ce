"""A real mongod, with authentication, on a free loopback port."""

import secrets
import shutil
import socket
import subprocess
from urllib.parse import quote

from pymongo import MongoClient

from tests.needs import missing


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def serving(folder):
    """The body of a fixture."""
    if not shutil.which("mongod"):
        missing("mongod; `make test` installs it")
    server = Mongod(folder)
    yield server
    server.kill()


class Mongod:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.password = f"p@ss/{secrets.token_hex(8)}"
        self.secret = self.password[5:]  # the part that reads the same inside a URI
        self.start()
        with self._client() as client:
            client.admin.command("createUser", "tester", pwd=self.password, roles=["root"])

    def uri(self, database=None):
        database = database or f"test_{secrets.token_hex(4)}"
        login = f"tester:{quote(self.password, safe='')}"
        return f"mongodb://{login}@127.0.0.1:{self.port}/{database}?authSource=admin"

    def start(self):
        self.process = subprocess.Popen(
            [
                *(shutil.which("mongod"), "--auth", "--nounixsocket", "--bind_ip", "127.0.0.1"),
                *("--port", str(self.port), "--dbpath", self.folder),
                *("--wiredTigerCacheSizeGB", "1"),
                *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            ],
            stdout=subprocess.DEVNULL,
        )
        with self._client() as client:
            client.admin.command("ping")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _client(self):
        return MongoClient("127.0.0.1", self.port, serverSelectionTimeoutMS=60_000)
