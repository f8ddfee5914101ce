"""Database errors in our own words, never with a password."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from pymongo.errors import ConnectionFailure, PyMongoError

from hessflow.errors import StoreError, StoreUnreachableError, without_password

SHUTDOWN_CODES = (91, 11600)


def briefly(error: BaseException) -> str:
    """The cause, without the driver's account of the cluster."""
    return without_password(re.split(r", (?:Timeout|full error):| \(configured", str(error))[0])


def is_outage(error: BaseException) -> bool:
    """Whether the database went away, so that trying again later may work."""
    return isinstance(error, ConnectionFailure | StoreUnreachableError) or (
        isinstance(error, PyMongoError) and getattr(error, "code", None) in SHUTDOWN_CODES
    )


@contextmanager
def store_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (PyMongoError, sqlite3.Error) as error:
        kind = StoreUnreachableError if is_outage(error) else StoreError
        raise kind(f"cannot use {name}: {briefly(error)}") from None
