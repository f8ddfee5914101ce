import json
import logging
import shlex
import sys
from typing import NamedTuple

import pytest

from hessflow.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command line in this process."""
    for setting in ("handlers", "propagate"):  # restored after the test
        logger = logging.getLogger("hessflow")
        monkeypatch.setattr(logger, setting, getattr(logger, setting))

    def invoke(line):
        monkeypatch.setattr(sys, "argv", ["hessflow", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return invoke
