"""Find the store that the user means."""

import warnings
from pathlib import Path

import jobflow
from jobflow import JobStore
from maggma.stores import MemoryStore, MongoStore
from pymongo import uri_parser
from pymongo.errors import PyMongoError

from hessflow.errors import StoreError
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.results import ResultStore, store_errors

DEFAULT_FILE = "hessflow.db"
DEFAULT_DATABASE = "hessflow"
COLLECTION = "outputs"
SERVER_WAIT_MS = 10_000


def open_store(location: str | Path | None = None, *, create: bool = True) -> ResultStore:
    """Open a ``mongodb://`` URI or a file.

    With no ``location``: jobflow's ``JOB_STORE`` if one is configured, else ``./hessflow.db``.
    With ``create=False``, nothing is written, and a missing file is an error.
    """
    if location is None and type(jobflow.SETTINGS.JOB_STORE.docs_store) is not MemoryStore:
        job_store = jobflow.SETTINGS.JOB_STORE
    elif "://" in str(location):
        job_store = JobStore(_mongo(str(location)))
    else:
        job_store = JobStore(_embedded(Path(location or DEFAULT_FILE).expanduser(), create))
    store = ResultStore(job_store)
    with store_errors(store.name):
        job_store.connect()
    if create:
        store.prepare_for_writing()
    return store


def _mongo(uri: str) -> MongoStore:
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = uri_parser.parse_uri(uri)
    except (PyMongoError, ValueError):
        # The driver's message may quote part of an unescaped password.
        raise StoreError(
            "cannot use that URI; write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @, :, / or % in the password percent-encoded"
        ) from None
    own_timeout = "serverselectiontimeoutms" in map(str.lower, parsed["options"])
    return MongoStore.from_uri(
        uri,
        COLLECTION,
        parsed["database"] or DEFAULT_DATABASE,
        mongoclient_kwargs={} if own_timeout else {"serverSelectionTimeoutMS": SERVER_WAIT_MS},
    )


def _embedded(path: Path, create: bool) -> EmbeddedStore:
    if path.is_dir():
        raise StoreError(
            f"the store {path} is a folder; name a file, such as {path / DEFAULT_FILE}"
        )
    if not create and not path.exists():
        raise StoreError(f"there is no store at {path}; run `hessflow vib` first, or give --store")
    if not path.parent.is_dir():
        raise StoreError(f"cannot create the store {path}: its folder does not exist")
    return EmbeddedStore(str(path))
