"""Database errors in our own words, never with a password.

pymongo is imported only once something has failed, since a file store has no use for it.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from hessflow.errors import StoreError, StoreUnreachableError, action, without_password

_SHUTDOWN_CODES = (91, 11600)


@contextmanager
def store_errors(name: str) -> Iterator[None]:
    """Turn a database's errors into a `StoreError` about the store with this name."""
    try:
        yield
    except Exception as error:
        if not is_database_error(error):
            raise
        kind = StoreUnreachableError if is_outage(error) else StoreError
        raise kind(f"cannot use {name}: {briefly(error)}") from None


def is_database_error(error: BaseException) -> bool:
    """Whether SQLite or MongoDB's driver raised it."""
    from pymongo.errors import PyMongoError

    return isinstance(error, PyMongoError | sqlite3.Error)


def is_outage(error: BaseException) -> bool:
    """Whether the database went away, so that trying again later may work."""
    from pymongo.errors import ConnectionFailure, OperationFailure

    if isinstance(error, OperationFailure):
        return error.code in _SHUTDOWN_CODES
    return isinstance(error, ConnectionFailure | StoreUnreachableError)


def briefly(error: BaseException) -> str:
    """Return the cause, without the driver's account of the cluster."""
    return without_password(re.split(r", (?:Timeout|full error):| \(configured", str(error))[0])


def no_persistent_store() -> StoreError:
    """The error of a FireWorks worker that would keep its results in memory."""
    return StoreError(
        "this worker has no persistent store, so its results would be lost; "
        f"run {action('setup')}, or set HESSFLOW_STORE or JOBFLOW_CONFIG_FILE"
    )
