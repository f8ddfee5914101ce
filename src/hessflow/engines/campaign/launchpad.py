"""Configure, find, open and prepare the launchpad."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jobflow
from fireworks import FWorker, LaunchPad, fw_config
from monty.serialization import loadfn
from pymongo.errors import DuplicateKeyError
from ruamel.yaml import YAML

from hessflow.engines.campaign.ownership import Owner
from hessflow.errors import SettingsError, StoreError, refuse_blanks
from hessflow.potentials.loading import missing_backends
from hessflow.store import open_store
from hessflow.store.errors import store_errors
from hessflow.store.opening import is_uri, job_store_settings, mongodb_options, named_location
from hessflow.store.writers import journalled

INDEXES = {
    "fireworks": (
        "spec._hessflow.key",
        [("state", -1), ("spec._category", 1), ("spec._priority", -1)],
    ),
    "workflows": ("locked",),
}


def uri_settings(uri: str) -> dict[str, object]:
    """A launchpad in the database of ``uri``, as my_launchpad.yaml would describe it."""
    database, options = mongodb_options(uri)
    return {"host": uri, "name": database, "uri_mode": True, "mongoclient_kwargs": options}


@contextmanager
def open_launchpad(
    launchpad: LaunchPad | str | Path | None = None, store: str | Path | None = None
) -> Iterator[LaunchPad]:
    """``launchpad`` (a file or URI), else the usual my_launchpad.yaml, else the store's URI.

    Database errors inside the block become a `StoreError`.
    """
    opened = launchpad if isinstance(launchpad, LaunchPad) else _connect(launchpad, store)
    try:
        with store_errors(describe(opened)):
            yield opened
    finally:
        if opened is not launchpad:
            opened.connection.close()


def describe(launchpad: LaunchPad) -> str:
    host = re.split("[/?]", launchpad.host.rpartition("://")[2].rpartition("@")[2])[0]
    return f"the launchpad {host}/{launchpad.name}"


def prepare(launchpad: LaunchPad) -> None:
    """Make a launchpad ready for hessflow. Unlike ``lpad reset``, this deletes nothing."""
    if launchpad.fw_id_assigner.find_one() is None:
        first_ids = {"$setOnInsert": {"next_fw_id": 1, "next_launch_id": 1}}
        launchpad.fw_id_assigner.update_one({"_id": -1}, first_ids, upsert=True)
    if "locked_1" not in launchpad.workflows.index_information():  # the last index to be made
        launchpad.tuneup()
        for collection, indexes in INDEXES.items():
            for index in indexes:
                launchpad.db[collection].create_index(index)
    keep_ids_unique(launchpad)


def keep_ids_unique(launchpad: LaunchPad) -> None:
    """If a crash of mongod undid an id, two launches would share it and one finish the other."""
    launchpad.fw_id_assigner = journalled(launchpad.fw_id_assigner)


def claim_turn(launchpad: LaunchPad, name: str, seconds: float) -> bool:
    """True for one caller, then false for all until ``seconds`` have passed or `end_turn`."""
    now = datetime.now(UTC)
    due = {"_id": name, "at": {"$lt": now - timedelta(seconds=seconds)}}
    try:
        launchpad.db.hessflow_turns.update_one(due, {"$set": {"at": now}}, upsert=True)
    except DuplicateKeyError:
        return False
    return True


def end_turn(launchpad: LaunchPad, name: str) -> None:
    launchpad.db.hessflow_turns.delete_one({"_id": name})


def load_fworker(file: Path | None, categories: list[str], owner: Owner) -> FWorker:
    """``file``, else the usual my_fworker.yaml, narrowed to hessflow's jobs for this store.

    Jobs whose potential needs packages that are not installed here are left to other workers.
    """
    location = file or fw_config.FWORKER_LOC
    try:
        fworker = FWorker.from_file(str(location)) if location else FWorker("hessflow")
    except Exception as error:
        raise SettingsError(f"cannot read the worker file {location} ({error!r})") from None
    missing, category = missing_backends(), categories or fworker.category
    if category in ("ocp", ["ocp"]) and "ocp" in missing:
        raise SettingsError(
            "jobs of the category ocp need fairchem-core 1.10; start this worker in the "
            "environment that docs/ocp.md describes"
        )
    query = {"$and": [fworker._query, owner.query, {"spec._hessflow_backend": {"$nin": missing}}]}
    return FWorker(fworker.name, category, query, fworker.env)


def _connect(launchpad: str | Path | None, store: str | Path | None) -> LaunchPad:
    refuse_blanks({"the launchpad": launchpad})
    store = named_location(store)
    location = launchpad or fw_config.LAUNCHPAD_LOC or (store if is_uri(store) else None)
    if not location:
        raise SettingsError(
            "no launchpad is configured; run `hessflow setup`, or give a mongodb:// URI as --store"
        )
    if is_uri(location):
        return LaunchPad.from_dict(uri_settings(str(location)) | {"strm_lvl": "ERROR"})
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
    if (
        not folder
        and (current := fw_config.LAUNCHPAD_LOC)
        and Path(current).absolute() not in files
    ):
        raise SettingsError(f"FireWorks would go on using {current}; move that, or use --folder")
    different = [path for path, text in files.items() if path.exists() and path.read_text() != text]
    if different and not replace:
        raise SettingsError(
            f"{different[0]} exists with other settings; use --folder, or --replace, which keeps "
            "a copy"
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
            Path.home() / ".fireworks" / "my_launchpad.yaml": uri_settings(uri),
            Path(jobflow.SETTINGS.CONFIG_FILE): {"JOB_STORE": store},
        }
    folder = folder.absolute()
    return {
        folder / "my_launchpad.yaml": uri_settings(uri),
        folder / "jobflow.yaml": {"JOB_STORE": store},
        folder / "FW_config.yaml": {"LAUNCHPAD_LOC": str(folder / "my_launchpad.yaml")}
        | {"CONFIG_FILE_DIR": str(folder)},
    }


def _yaml(content: object) -> str:
    text = io.StringIO()
    YAML().dump(content, text)
    return text.getvalue()
