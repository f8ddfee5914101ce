"""Who gets in, what bad input gets, and stores that change or go away."""

import json
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, build_opener, urlopen

import psutil
import pytest

from hessflow import open_store
from hessflow.dashboard.pages import results
from tests.campaigns import kill, start
from tests.dashboard.study import client_of, listed_ids, page_of, words
from tests.engines.test_deployment import compose_config
from tests.mongod import free_port

TOKEN = "0123456789abcdef"
PAGES = ["/", "/results", "/accuracy", "/reactions"]


def test_nothing_is_shown_without_the_token(study, documents):
    client = client_of(study[0], TOKEN)
    for path in [
        *PAGES,
        "/results.csv",
        "/revision",
        f"/system/{documents['O2'].id}",
        "/none",
        "/static/x",
        "/plotly.js",
    ]:
        for query in ({}, {"token": TOKEN[:-1]}, {"token": "é"}):
            assert study[0] not in words(page_of(client, path, 401, **query))
    assert client.get("/static/style.css").status_code == 200  # which the request for it needs
    for pasted in (
        f" {TOKEN}\n",
        f"http://127.0.0.1:8050/?token={TOKEN}",
        f"Open http://[::1]:1/?token={TOKEN} in a browser.",
    ):
        assert client_of(study[0], TOKEN).get("/", query_string={"token": pasted}).location == "/"
    entered = client.get(f"/results?kind=gas&token={TOKEN}")
    assert entered.location == "/results?kind=gas"
    assert "HttpOnly" in entered.headers["Set-Cookie"]
    assert len(listed_ids(page_of(client, entered.location))) == 3


def test_only_known_host_names_and_reading_are_allowed(study):
    client = client_of(study[0], hosts=["Login1"])
    statuses = {"localhost:9": 200, "[::1]:9": 200, "login1": 200, "rebound.test": 403}
    for host, status in statuses.items():
        assert client.get("/revision", headers={"Host": host}).status_code == status
    assert client.post("/results").status_code == 405


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/results?temperature=nan", "temperature is 'nan'"),
        ("/results.csv?rule=hindered", "rule is 'hindered'"),
        ("/results?sort=$where", "no column '$where'"),
        ("/results?page=0", "page is '0'"),
        ("/results?surface=<b>", "<b>"),
        ("/system/.*", "no result '.*'"),
        ('/accuracy?reference={"$ne":1}', 'no Hessians of {"$ne":1}'),
        ('/reactions?steps=N2 -> N2&method={"$ne":1}', 'no result for N2(g) from {"$ne":1}'),
        ("/reactions?steps=steps.txt", "'steps.txt'"),
        ("/reactions?steps=N2 -> N2&temperature=300:900:1", "1 to 8 curves"),
    ],
)
def test_mistakes_get_a_message(client, path, message):
    Path("steps.txt").write_text("N2 -> N2")  # which a visitor must not be able to have read
    (alert,) = page_of(client, path, 400).xpath("//*[@role='alert']")
    assert message in words(alert)


def test_pages_follow_the_store(store, location, documents):
    client, (first, second) = client_of(location), (documents["O fcc"], documents["O2"])
    for path in PAGES:
        assert "hessflow demo" in words(page_of(client, path))
    store.save(first)
    revision = client.get("/revision").text
    assert listed_ids(page_of(client, "/results")) == [first.id]
    assert "no other method" in words(page_of(client, "/accuracy")).lower()
    assert "Write your own steps" in words(page_of(client, "/reactions"))
    assert client.get("/revision").text == revision
    store.save(second, first.model_copy(update={"label_pairs": ["run=late"]}))
    assert client.get("/revision").text != revision
    assert listed_ids(page_of(client, "/results", search="run=late")) == [first.id]
    store.remove([first.id])
    assert listed_ids(page_of(client, "/results")) == [second.id]
    assert "no Hessians on surfaces" in words(page_of(client, "/accuracy", 400))
    store.remove([second.id])
    assert "no results" in words(page_of(client, "/results"))


def test_a_missing_file_is_not_created():
    assert "there is no store at" in words(page_of(client_of("absent.db"), "/", 400))
    assert not Path("absent.db").exists()


def test_a_bug_shows_no_traceback_and_logs_no_password(client, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError("mongodb://me:" + "hunter2@127.0.0.1/db")

    monkeypatch.setattr(results, "_selected", broken)
    assert "RuntimeError" not in words(page_of(client, "/results", 500))
    assert "me:***@" in caplog.text
    assert "me:hunter2" not in caplog.text


def test_unsafe_settings_are_refused(cli, monkeypatch):
    monkeypatch.setattr("hessflow.dashboard.server.create_server", None)  # nothing may listen
    assert "whole network" in cli("dashboard --host 0.0.0.0 --no-token").err
    monkeypatch.setenv("HESSFLOW_DASHBOARD_TOKEN", "short")
    assert "16 or more" in cli("dashboard").err


def test_composes_dashboard_runs_natively_with_a_token(mongod, documents, cli):
    port = str(free_port())
    services = json.loads(compose_config(MONGO_PASSWORD="a", DASHBOARD_PORT=port).stdout)[
        "services"
    ]
    service = services["dashboard"]
    (published,) = service["ports"]
    assert (published["host_ip"], str(published["target"])) == ("127.0.0.1", port)
    store_of = {name: each["environment"].get("HESSFLOW_STORE") for name, each in services.items()}
    assert store_of["dashboard"] == store_of["worker"]
    with open_store(uri := mongod.uri()) as store:
        store.save(documents["O2"])
    # Outside a container it must not listen on every interface, so this tries the default.
    command = [word for word in service["command"] if word not in ("--host", "0.0.0.0")]
    server = start("hessflow", *command, HESSFLOW_STORE=uri)
    try:
        url = server.stdout.readline().split()[1]
        sockets = psutil.Process(server.pid).net_connections()
        assert [each.laddr for each in sockets if each.status == "LISTEN"] == [
            ("127.0.0.1", int(port))
        ]
        with pytest.raises(HTTPError, match="401"):
            urlopen(url.partition("?")[0])
        assert b"O2(g)" in build_opener(HTTPCookieProcessor(CookieJar())).open(url).read()
        assert "try another --port" in cli(f"dashboard --port {port}").err
    finally:
        kill(server)
