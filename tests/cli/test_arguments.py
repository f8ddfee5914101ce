"""Blank arguments, and passwords in mistyped URIs."""

import os
import shlex
import socket
from pathlib import Path

import pytest
from ase.io import write
from typer.main import get_command

from hessflow import MLVibrationMaker, open_store, results_table
from hessflow.cli import app
from hessflow.errors import SettingsError, without_password
from tests.systems import on_platinum, vibrate

MISTYPED = [
    "user:SECRET@127.0.0.1/db",
    "user:SECRET@localhost",
    "user:SECRET/SECRET@localhost/db",
    "mongodb//user:SECRET@localhost/db",
    "mongodb:/user:SECRET@localhost/db",
    "mongodb:user:SECRET@localhost/db",
    "mongodb;//user:SECRET@localhost/db",
    "mongodb:\\\\user:SECRET@localhost/db",
    "mongo://user:SECRET@localhost/db",
    "//user:SECRET@localhost/db",
    "mongodb//user;SECRET@localhost/db",
    "mongodb//user:SECRET SECRET@localhost/db",
    " mongodb://user:SECRET@localhost/db",
    "mongodb://user:SECRET@SECRET@localhost/db",
    "mongodb://user:12/SECRET@localhost/db",
    "mongodb+srv://user:12/SECRET@localhost/db",
    "mongodb://user:SECRET/db",
    "mongodb://user:SECRET%40localhost/db",
    "mongodb://user@SECRET@localhost/db",
]


@pytest.fixture
def no_lookups(monkeypatch):
    def refuse(*arguments, **_):
        pytest.fail(f"looked up {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr("dns.resolver.resolve", refuse)


def test_every_option_of_every_command_refuses_a_blank():
    checked = 0
    for name, command in get_command(app).commands.items():
        for option in command.params:
            if option.opts[0].startswith("-") and not option.is_flag:
                with pytest.raises(SettingsError, match=f"{option.opts[0]} is blank"):
                    command.make_context(name, [option.opts[0], *" " * option.nargs])
                checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("remove --label study=paper --adsorbate '' --yes", "--adsorbate is blank"),
        ("remove --label study=paper --store= --yes", "--store is blank"),
        ("remove --label study=paper --surface , --yes", "names no element"),
        ("remove --method emt --label study= --yes", "NAME=VALUE"),
        ("remove ''", "ID is blank"),
        ("copy hessflow.db ''", "TO is blank"),
        ("export ''", "file is blank"),
        ("vib O.traj -p emt --store --relax", "--store has no value"),
    ],
)
def test_an_unset_variable_changes_nothing(cli, line, message):
    with open_store() as store:
        store.save(vibrate(on_platinum()).model_copy(update={"label_pairs": ["study=paper"]}))
        outcome = cli(line)
        assert (outcome.status, store.count(), os.listdir()) == (1, 1, ["hessflow.db"])  # noqa: PTH208
    assert message.lower() in outcome.err.lower()


@pytest.mark.parametrize("name", ["HESSFLOW_STORE", "JOBFLOW_CONFIG_FILE", "FW_CONFIG_FILE"])
def test_a_blank_variable_is_refused(cli, monkeypatch, name):
    monkeypatch.setenv(name, "")
    assert f"{name} is blank" in cli("list").err


def test_python_refuses_blank_and_unknown_values():
    with open_store() as store:
        for mistake in (
            lambda: open_store(""),
            lambda: store.get(" "),
            lambda: store.find(adsorbate=""),
            lambda: store.find(labels={"study": ""}),
            lambda: results_table(store, calibration=""),
            lambda: MLVibrationMaker("emt").make(on_platinum(), labels={"study": None}),
        ):
            with pytest.raises(SettingsError, match="is blank"):
                mistake()
        with pytest.raises(SettingsError, match="minimum, transition_state, gas"):
            store.find(kind="minima")


@pytest.mark.parametrize("uri", MISTYPED)
def test_a_mistyped_uri_is_refused_and_not_shown(cli, no_lookups, uri):
    write("O.traj", on_platinum())
    for line in (
        "vib O.traj -p emt --store",
        "status --launchpad",
        "copy a b",
        "vib -p emt --json",
    ):
        outcome = cli(f"{line} {shlex.quote(uri)}")
        assert outcome.status != 0
        assert "SECRET" not in outcome.out + outcome.err
    assert not [path for path in Path().iterdir() if "SECRET" in path.name]


@pytest.mark.parametrize(
    "text",
    [
        "relax.traj@0:3: no atoms",
        "run_12:30/relax.traj@-1 and a.db@id=3",
        "sevennet:/home/me@lab.edu/model.pth",
        "1:{C[C@H](O)N}*",
        "mongodb://localhost:27017 and a.traj@3",
    ],
)
def test_other_text_is_left_as_it_is(text):
    assert without_password(text) == text


def test_a_passphrase_that_starts_like_a_port_is_hidden():
    assert without_password("mongodb://me:123 SECRET@host/db") == "mongodb://me:***@host/db"


def test_files_with_unusual_names_are_still_stores():
    Path("12:30@lab").mkdir()
    for name in ("12:30@lab/a.db", "mongodb.db", "Pt@300K.db"):
        open_store(name).close()
        assert Path(name).is_file()
