"""Find the store that the user means."""

import inspect
import os
import re
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import jobflow
from jobflow import JobStore
from maggma.stores import MemoryStore
from pymongo import uri_parser
from pymongo.errors import PyMongoError

from hessflow.errors import NoStoreError, StoreError, refuse_blanks
from hessflow.store.embedded import EmbeddedStore
from hessflow.store.errors import store_errors
from hessflow.store.results import ResultStore
from hessflow.store.writers import is_mongodb

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_FILE = "hessflow.db"
DEFAULT_DATABASE = "hessflow"
TIMEOUTS = {"serverSelectionTimeoutMS": 10_000, "socketTimeoutMS": 300_000}
LIKE_A_URI = re.compile(r"(?i)(:|^mongo).*(@|%40)|^mongodb(\+srv)?\W?//|^[\w.-]+:(\d+$|.*/)")
NO_PERSISTENT_STORE = (
    "this worker has no persistent store, so its results would be lost; "
    "run `hessflow setup`, or set HESSFLOW_STORE or JOBFLOW_CONFIG_FILE"
)


def open_store(location: str | Path | None = None, *, create: bool = True) -> ResultStore:
    """Open a ``mongodb://`` URI or a file.

    With no ``location``: the one in HESSFLOW_STORE, else jobflow's ``JOB_STORE`` if one is
    configured, else ``./hessflow.db``. With ``create=False``, nothing is written, and a missing
    store is an error.
    """
    location = named_location(location)
    if location is None and type(jobflow.SETTINGS.JOB_STORE.docs_store) is not MemoryStore:
        job_store = jobflow.SETTINGS.JOB_STORE
        if uri := getattr(job_store.docs_store, "uri", None):
            mongodb_options(uri)  # refuses a malformed one
    elif is_uri(location):
        job_store = JobStore.from_dict_spec(job_store_settings(str(location)))
    else:
        job_store = JobStore(EmbeddedStore(str(location or DEFAULT_FILE)))
    store = ResultStore(job_store, location)
    if create and not store.is_persistent:
        raise StoreError(f"jobflow's JOB_STORE ({store.name}) can lose results; give --store")
    if isinstance(rows := job_store.docs_store, EmbeddedStore):
        _check_file(Path(rows.path), create)
    with store_errors(store.name):
        job_store.connect()
        # MongoDB answers any query on a database that does not exist, with no results.
        if not create and is_mongodb(rows) and not rows._collection.index_information():
            store.close()
            raise _no_store(store.name)
    if create:
        store.prepare_for_writing()
    return store


def accepts_location(query: Callable[P, R]) -> Callable[P, R]:
    """Lets the ``store`` of a function also be a file or a URI, and refuses blank arguments."""
    signature = inspect.signature(query)

    @wraps(query)
    def opening(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        refuse_blanks(call.arguments | kwargs)
        if isinstance(call.arguments["store"], ResultStore):
            return query(*args, **kwargs)
        with open_store(call.arguments["store"], create=False) as call.arguments["store"]:
            return query(*call.args, **call.kwargs)

    return opening


def open_configured_store(location: str | Path | None, create: bool = True) -> ResultStore | None:
    """As `open_store`, but None instead of ``./hessflow.db``, which differs from node to node."""
    if named_location(location) or ResultStore(jobflow.SETTINGS.JOB_STORE).is_persistent:
        return open_store(location, create=create)
    return None


def named_location(location: str | Path | None) -> str | Path | None:
    """``location``, else the one in HESSFLOW_STORE, else None."""
    name = "the store"
    if location is None:
        name, location = "HESSFLOW_STORE", os.environ.get("HESSFLOW_STORE")
    refuse_blanks({name: location})
    return location


def is_uri(location: object) -> bool:
    """Also for a mistyped one, which must not become a file with the password in its name."""
    text = str(location)
    if "://" in text or text.lower().startswith(("mongodb:", "mongodb+srv:")):
        return True
    if not LIKE_A_URI.search(text):
        return False
    # os.path, since Path raises on a name that is too long, and quotes it.
    folder, name = os.path.split(os.path.expanduser(text))  # noqa: PTH111
    is_new_file = os.path.isdir(folder) and not LIKE_A_URI.search(name)  # noqa: PTH112
    return not (is_new_file or os.path.isfile(text))  # noqa: PTH113


def job_store_settings(uri: str) -> dict[str, Any]:
    """As in jobflow.yaml. Other packages' jobs, atomate2's among them, need the ``data`` store."""
    database, options = mongodb_options(uri)

    def store(kind: str, collection: str) -> dict[str, Any]:
        where = {"uri": uri, "database": database, "collection_name": collection}
        return {"type": kind, **where, "mongoclient_kwargs": dict(options)}

    return {
        "docs_store": store("MongoStore", "outputs"),
        "additional_stores": {"data": store("GridFSStore", "outputs_blobs")},
    }


def mongodb_options(uri: str) -> tuple[str, dict[str, int]]:
    """The database that ``uri`` means, and our defaults for the client."""
    try:
        # The driver would take the rest of an unescaped password for a host, and look it up.
        if re.search(r"://.*[@/?].*@", uri):
            raise ValueError
        with warnings.catch_warnings(action="ignore"):
            parsed = uri_parser.parse_uri(uri)
    except (PyMongoError, ValueError):
        # The driver's message may quote part of an unescaped password.
        raise StoreError(
            "cannot use that URI; write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @, :, / or % in the password percent-encoded"
        ) from None
    given = {name.lower() for name in parsed["options"]}
    options = {name: value for name, value in TIMEOUTS.items() if name.lower() not in given}
    return parsed["database"] or DEFAULT_DATABASE, options


def _check_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise StoreError(
            f"the store {path} is a folder; name a file, such as {path / DEFAULT_FILE}"
        )
    if not create and not (path.exists() and path.stat().st_size):
        raise _no_store(path)
    if not path.parent.is_dir():
        raise StoreError(f"cannot create the store {path}: its folder does not exist")


def _no_store(name: object) -> NoStoreError:
    return NoStoreError(f"there is no store at {name}; check the name, or run `hessflow vib` first")
