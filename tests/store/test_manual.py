"""The queries in docs/stores.md run as they are written, with the output that it shows."""

import json
import os
import re
import shutil
import subprocess

import pytest
from pymongo import MongoClient

from tests.manual import ROOT, blocks
from tests.needs import missing
from tests.store.released import released_rows

PAGE = "docs/stores.md"
OFFLINE = {"enableTelemetry": False, "updateURL": "", "snippetIndexSourceURLs": ""}


@pytest.fixture
def uri(cli, mongod):
    """Of a store that the first release wrote, and that a command has read since."""
    with MongoClient(uri := mongod.uri()) as client:
        client.get_database().outputs.insert_many(released_rows())
    assert cli(f"list --store '{uri}'").status == 0
    return uri


def test_the_queries_in_mongosh(uri, tmp_path):
    if not shutil.which("mongosh"):
        missing("mongosh; `make test` installs it")
    (folder := tmp_path / ".mongodb" / "mongosh").mkdir(parents=True)
    (folder / "config").write_text(json.dumps(OFFLINE))
    settings = {"HOME": str(tmp_path), "MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING": "1"}
    script = "".join(f"print({query});" for query in blocks(PAGE, "js"))
    shell = subprocess.run(
        ["mongosh", uri, "--quiet", "--eval", script],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(blocks(PAGE, "js")) == 2
    assert shell.stdout == "".join(blocks(PAGE, "text"))


def test_every_field_in_the_table_is_answered_from_an_index(uri):
    table = (ROOT / PAGE).read_text().partition("| Indexed field")[2].partition("\n\n")[0]
    fields = re.findall(r"`(.*?)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)))
    assert len(fields) == 12
    with MongoClient(uri) as client:
        rows = client.get_database().outputs
        for field in fields:
            assert rows.count_documents({field: {"$exists": True}}) >= 30
            assert rows.find({field: "none"}).explain()["executionStats"]["totalDocsExamined"] == 0
