"""Configure, find, open and prepare the launchpad."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jobflow
from fireworks import LaunchPad, fw_config
from monty.serialization import loadfn
from pymongo.errors import DuplicateKeyError
from ruamel.yaml import YAML

from hessflow.errors import (
    SettingsError,
    StoreError,
    action,
    refuse_blanks,
    setting,
    with_options_escaped,
)
from hessflow.store import open_store
from hessflow.store.errors import store_errors
from hessflow.store.mongodb import job_store_settings, journalled, mongodb_options
from hessflow.store.opening import is_uri, named_location

_INDEXES = {
    "fireworks": (
        "spec._hessflow.key",
        "spec._hessflow.structures",
        "spec._hessflow.source",
        "spec.hessflow_task",  # of a study
        [("state", -1), ("spec._category", 1), ("spec._priority", -1)],
    ),
    "workflows": ("locked",),
}


def _uri_settings(uri: str) -> dict[str, object]:
    """A launchpad in the database of ``uri``, as my_launchpad.yaml would describe it."""
    database, options = mongodb_options(uri)
    return {"host": uri, "name": database, "uri_mode": True, "mongoclient_kwargs": options}


@contextmanager
def open_launchpad(
    launchpad: LaunchPad | str | Path | None = None, store: str | Path | None = None
) -> Iterator[LaunchPad]:
    """Open ``launchpad`` (a file or URI), else the usual my_launchpad.yaml, else the store's URI.

    Database errors inside the block become a `StoreError`.
    """
    opened = launchpad if isinstance(launchpad, LaunchPad) else connect(launchpad, store)
    try:
        with store_errors(describe(opened)):
            yield opened
    finally:
        if opened is not launchpad:
            opened.connection.close()


def describe(launchpad: LaunchPad) -> str:
    """The launchpad's host and database, without a user or password."""
    address = with_options_escaped(launchpad.host).rpartition("://")[2]
    host = re.split("[/?]", address.rpartition("@")[2])[0]
    return f"the launchpad {host}/{launchpad.name}"


def prepare(launchpad: LaunchPad) -> None:
    """Make a launchpad ready for hessflow. Unlike ``lpad reset``, this deletes nothing."""
    if launchpad.fw_id_assigner.find_one() is None:
        first_ids = {"$setOnInsert": {"next_fw_id": 1, "next_launch_id": 1}}
        launchpad.fw_id_assigner.update_one({"_id": -1}, first_ids, upsert=True)
    if "locked_1" not in launchpad.workflows.index_information():  # the last index to be made
        launchpad.tuneup()
        for collection, indexes in _INDEXES.items():
            for index in indexes:
                launchpad.db[collection].create_index(index)
    keep_ids_unique(launchpad)


def keep_ids_unique(launchpad: LaunchPad) -> None:
    """Journal each id that is given out: if a crash undid one, two launches would share it."""
    launchpad.fw_id_assigner = journalled(launchpad.fw_id_assigner)


def claim_turn(launchpad: LaunchPad, name: str, seconds: float) -> bool:
    """Try to take a lock that all users of the launchpad share. It lapses after ``seconds``."""
    now = datetime.now(UTC)
    due = {"_id": name, "at": {"$lt": now - timedelta(seconds=seconds)}}
    try:
        launchpad.db.hessflow_turns.update_one(due, {"$set": {"at": now}}, upsert=True)
    except DuplicateKeyError:
        return False
    return True


def end_turn(launchpad: LaunchPad, name: str) -> None:
    """Release the lock that `claim_turn` took."""
    launchpad.db.hessflow_turns.delete_one({"_id": name})


def connect(launchpad: str | Path | None, store: str | Path | None) -> LaunchPad:
    """As `open_launchpad`, for a caller that keeps the connection."""
    refuse_blanks({"the launchpad": launchpad})
    store = named_location(store)
    location = launchpad or fw_config.LAUNCHPAD_LOC or (store if is_uri(store) else None)
    if not location:
        raise SettingsError(
            f"no launchpad is configured; run {action('setup')}, or give a mongodb:// URI as "
            f"{setting('store')}"
        )
    if is_uri(location):
        return LaunchPad.from_dict(_uri_settings(str(location)) | {"strm_lvl": "ERROR"})
    try:
        settings = loadfn(location)
        if is_uri(host := settings.get("host")) and "@" in host:
            mongodb_options(host)  # refuses a malformed one
        return LaunchPad.from_dict(settings | {"strm_lvl": "ERROR"})
    except Exception as error:  # a parser's message may quote the line with the password
        reason = error if isinstance(error, StoreError) else type(error).__name__
        raise SettingsError(f"cannot read the launchpad file {location} ({reason})") from None


def set_up(uri: str, folder: Path | None = None, replace: bool = False) -> list[Path]:
    """Prepare the database, and write the files where the tools look, or into ``folder``."""
    files = {path: _yaml(content) for path, content in _configuration(uri, folder).items()}
    current = fw_config.LAUNCHPAD_LOC
    if not folder and current and Path(current).absolute() not in files:
        raise SettingsError(
            f"FireWorks would go on using {current}; move that, or use {setting('folder')}"
        )
    different = [path for path, text in files.items() if path.exists() and path.read_text() != text]
    if different and not replace:
        raise SettingsError(
            f"{different[0]} exists with other settings; use {setting('folder')}, or "
            f"{setting('replace', True)}, which keeps a copy"
        )
    with open_store(uri), open_launchpad(uri) as launchpad:
        prepare(launchpad)
    for path in different:
        copies = (path.with_name(f"{path.name}.{number}.bak") for number in range(1, 10**6))
        path.rename(next(copy for copy in copies if not copy.exists()))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            path.chmod(0o600)  # also one that was there
            file.write(text)
    return list(files)


def _configuration(uri: str, folder: Path | None) -> dict[Path, object]:
    store = job_store_settings(uri)
    if folder is None:
        return {
            Path.home() / ".fireworks" / "my_launchpad.yaml": _uri_settings(uri),
            Path(jobflow.SETTINGS.CONFIG_FILE): {"JOB_STORE": store},
        }
    folder = folder.absolute()
    return {
        folder / "my_launchpad.yaml": _uri_settings(uri),
        folder / "jobflow.yaml": {"JOB_STORE": store},
        folder / "FW_config.yaml": {"LAUNCHPAD_LOC": str(folder / "my_launchpad.yaml")}
        | {"CONFIG_FILE_DIR": str(folder)},
    }


def _yaml(content: object) -> str:
    text = io.StringIO()
    YAML().dump(content, text)
    return text.getvalue()
