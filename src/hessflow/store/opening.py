"""Find the store that the user means.

jobflow and maggma take half a second to import, so a command that only reads does without them.
"""

import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from hessflow.errors import (
    NoStoreError,
    StoreError,
    action,
    refuse_blanks,
    setting,
    without_password,
)
from hessflow.store.errors import store_errors
from hessflow.store.results import ResultStore
from hessflow.store.sqlite import SQLiteCollection

if TYPE_CHECKING:
    from jobflow import JobStore

P = ParamSpec("P")
R = TypeVar("R")
StoreOrLocation: TypeAlias = ResultStore | str | Path | None

_DEFAULT_FILE = "hessflow.db"
_LIKE_A_URI = re.compile(
    r"""(:|^mongo).*(@|%40)          # a login
    | ^mongodb(\+srv)?\W?//          # a garbled scheme
    | ^[\w.-]+:(\d+$|.*/)            # a host and port
    | @[\w.-]+:\d+(/|$)              # those after a garbled login""",
    re.IGNORECASE | re.VERBOSE,
)


def open_store(location: str | Path | None = None, *, create: bool = True) -> ResultStore:
    """Open a store of results. Use it in ``with``, or close it.

    Parameters
    ----------
    location
        A ``mongodb://`` URI or a file. By default the one in HESSFLOW_STORE, else jobflow's
        ``JOB_STORE`` if one is configured, else ``./hessflow.db``.
    create
        Whether to create a missing store. If not, that is an error.

    Returns
    -------
    ResultStore
    """
    location = named_location(location)
    if location is None and (job_store := _configured_job_store()) is not None:
        store = _open_job_store(job_store, None, create)
    elif create:
        store = _open_job_store(_job_store_at(location), location, create)
    else:
        store = _open_without_jobflow(location)
    with store_errors(store.name):
        if create:
            store.collection.prepare()
        elif not store.collection.exists():
            store.close()
            raise _no_store(store.name)
    return store


def _configured_job_store() -> "JobStore | None":
    """jobflow's ``JOB_STORE``, unless that is its default in memory."""
    has_variable = any(name.upper().startswith("JOBFLOW_") for name in os.environ)
    if not ("jobflow" in sys.modules or has_variable or (Path.home() / ".jobflow.yaml").exists()):
        return None
    from jobflow import SETTINGS
    from maggma.stores import MemoryStore

    return None if type(SETTINGS.JOB_STORE.docs_store) is MemoryStore else SETTINGS.JOB_STORE


def _job_store_at(location: str | Path | None) -> "JobStore":
    from jobflow import JobStore

    from hessflow.store.embedded import EmbeddedStore
    from hessflow.store.mongodb import job_store_settings

    if is_uri(location):
        return JobStore.from_dict_spec(job_store_settings(str(location)))
    path = str(location or _DEFAULT_FILE)
    return JobStore(EmbeddedStore(path), {"data": EmbeddedStore(path)})  # atomate2 needs the second


def _open_job_store(
    job_store: "JobStore", location: str | Path | None, create: bool
) -> ResultStore:
    from hessflow.store.embedded import EmbeddedStore
    from hessflow.store.mongodb import mongodb_options

    if uri := getattr(job_store.docs_store, "uri", None):
        mongodb_options(uri)  # refuses a malformed one
    store = ResultStore(job_store, location)
    if create and not store.is_persistent:
        raise StoreError(
            f"jobflow's JOB_STORE ({store.name}) can lose results; give {setting('store')}"
        )
    if isinstance(job_store.docs_store, EmbeddedStore):
        _check_file(Path(job_store.docs_store.path), create)
    with store_errors(store.name):
        job_store.connect()
    return store


def _open_without_jobflow(location: str | Path | None) -> ResultStore:
    def job_store() -> "JobStore":
        return _open_job_store(_job_store_at(location), location, create=False).job_store

    if is_uri(location):
        from hessflow.store.mongodb import MongoCollection

        with store_errors(without_password(str(location))):
            return ResultStore(job_store, location, MongoCollection.at(str(location)))
    path = Path(location or _DEFAULT_FILE).expanduser().absolute()
    _check_file(path, create=False)
    with store_errors(str(path)):
        return ResultStore(job_store, location, SQLiteCollection(str(path)))


def using_store(store: StoreOrLocation, create: bool) -> AbstractContextManager[ResultStore]:
    """Open a location for one ``with`` block. A store that the caller has opened stays open."""
    if isinstance(store, ResultStore):
        return nullcontext(store)
    return open_store(store, create=create)


# The ``store`` of a function under `accepts_location`: any location outside it, open within it
StoreArgument: TypeAlias = ResultStore | Any


def accepts_location(query: Callable[P, R]) -> Callable[P, R]:
    """Let the ``store`` of a function also be a file or a URI, and refuse blank arguments."""
    signature = inspect.signature(query)

    @wraps(query)
    def opening(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        refuse_blanks(call.arguments | kwargs)
        with using_store(call.arguments["store"], create=False) as store:
            call.arguments["store"] = store
            return query(*call.args, **call.kwargs)

    return opening


def open_configured_store(location: str | Path | None, create: bool = True) -> ResultStore | None:
    """As `open_store`, but None instead of ``./hessflow.db``, which differs from node to node."""
    if named_location(location) is None:
        job_store = _configured_job_store()
        if job_store is None or not ResultStore(job_store).is_persistent:
            return None
    return open_store(location, create=create)


def named_location(location: str | Path | None) -> str | Path | None:
    """Return ``location``, else the one in HESSFLOW_STORE, else None."""
    name = "the store"
    if location is None:
        name, location = "HESSFLOW_STORE", os.environ.get("HESSFLOW_STORE")
    refuse_blanks({name: location})
    return location


def is_uri(location: object) -> bool:
    """Whether it is meant as a URI. A mistyped one must not become a file named by a password."""
    text = str(location)
    if "://" in text or text.lower().startswith(("mongodb:", "mongodb+srv:")):
        return True
    if not _LIKE_A_URI.search(text):
        return False
    # os.path, since Path raises on a name that is too long, and quotes it.
    folder, name = os.path.split(os.path.expanduser(text))  # noqa: PTH111
    is_new_file = os.path.isdir(folder) and not _LIKE_A_URI.search(name)  # noqa: PTH112
    return not (is_new_file or os.path.isfile(text))  # noqa: PTH113


def _check_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise StoreError(
            f"the store {path} is a folder; name a file, such as {path / _DEFAULT_FILE}"
        )
    if not create and not (path.exists() and path.stat().st_size):
        raise _no_store(path)
    if not path.parent.is_dir():
        raise StoreError(f"cannot create the store {path}: its folder does not exist")


def _no_store(name: object) -> NoStoreError:
    return NoStoreError(
        f"there is no store at {name}; check the name, or run {action('vib')} first"
    )
