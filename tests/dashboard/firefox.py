"""Headless Firefox, driven through its own Marionette port, which needs no other program."""

import json
import socket
import subprocess
from contextlib import suppress

from tests.campaigns import kill, wait_until
from tests.mongod import free_port


class Firefox:
    def __init__(self, program, profile):
        port = free_port()
        settings = {
            "marionette.port": port,
            "network.dns.disabled": True,
            "fission.autostart": False,
        }
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(v)});" for name, v in settings.items())
        (profile / "user.js").write_text("\n".join(lines))
        self._process = subprocess.Popen(
            [program, "--headless", "--marionette", "--no-remote", "--profile", profile],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._port, self._stream = port, None

    def __enter__(self):
        def connected():
            with (
                suppress(ConnectionRefusedError),
                socket.create_connection(("127.0.0.1", self._port), 180) as line,
            ):
                self._stream = line.makefile("rwb")
            return self._stream

        try:
            wait_until(connected)
            self._received()  # its greeting
            self.send("NewSession")
        except BaseException:
            kill(self._process)
            raise
        return self

    def __exit__(self, *_):
        kill(self._process)
        self._stream.close()

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, answer = self._received()
        assert not error, error
        return (answer or {}).get("value")

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(expression))

    def _received(self):
        length = b""
        while (digit := self._stream.read(1)) not in b":":
            length += digit
        return json.loads(self._stream.read(int(length)))
