"""One worker process: launch rockets, one after another, with the model staying loaded."""

import io
import json
import logging
import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
from contextlib import chdir, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fireworks import FWorker, LaunchPad, fw_config
from fireworks.core.rocket import Rocket

from hessflow.engines.campaign import task
from hessflow.engines.campaign.launchpad import keep_ids_unique, open_launchpad
from hessflow.engines.campaign.ownership import Owner
from hessflow.engines.campaign.task import (
    GIVEN_BACK,
    JobEnd,
    heartbeat_interval,
    stopping,
    worker_store,
)
from hessflow.engines.faults import Blame
from hessflow.errors import CommandLineWording, SettingsError, without_password, worded_for
from hessflow.potentials.loading import missing_backends
from hessflow.store.errors import briefly, is_outage

POLL_SECONDS = 0.5
_MOST_FAILURES = 10  # in a row, outages apart
GAVE_UP = 75  # the exit status after that
_ROOM_FOR_A_LAUNCH = 1 << 14  # bytes
CHATTY_LOGGERS = ("rocket.launcher", "launchpad", "jobflow.core.job")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerSettings:
    """Where a worker finds its jobs and its store, and which jobs it takes."""

    store: str | None
    launchpad: str | None
    fworker: Path | None
    categories: list[str]

    def load_fworker(self) -> FWorker:
        return load_fworker(self.fworker, self.categories, Owner.of(worker_store(self.store)))


def load_fworker(file: Path | None, categories: list[str], owner: Owner) -> FWorker:
    """Read ``file``, else the usual my_fworker.yaml, and narrow it to this store's jobs.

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
    fworker.category = category
    return _narrowed(fworker, owner.query | {"spec._hessflow_backend": {"$nin": missing}})


def _narrowed(fworker: FWorker, query: dict[str, Any]) -> FWorker:
    """A copy that takes only the jobs that also match ``query``."""
    own = json.loads(fworker.to_dict()["query"])  # `query` would repeat the name and category
    return FWorker(fworker.name, fworker.category, {"$and": [own, query]}, fworker.env)


def stop_on(*signals: signal.Signals) -> None:
    """Note these signals in ``stopping``, to be acted on between jobs."""
    stopping.clear()
    for number in signals:
        signal.signal(number, lambda *_: stopping.set())


def work(settings: WorkerSettings, folder_prefix: Path, parent_pipe: Connection) -> None:
    """Run jobs in folders named ``folder_prefix``… until SIGTERM, or until the parent is gone.

    The process also ends after an error that may be the node's: CUDA never recovers from one.
    """
    has_succeeded = has_faulted = False

    def report(end: JobEnd) -> None:
        """Tell the supervisor of the first success, and of any fault that may be the node's."""
        nonlocal has_succeeded, has_faulted
        if end.blame is Blame.INPUT or (end.blame is None and has_succeeded):
            return
        has_succeeded, has_faulted = True, end.blame is not None
        with suppress(BrokenPipeError):
            parent_pipe.send(end)

    task.on_job_end = report
    stop_on(signal.SIGTERM)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which decides
    log_one_line_per_event()
    parent, failures = multiprocessing.parent_process(), 0
    with (
        worded_for(CommandLineWording()),
        open_launchpad(settings.launchpad, settings.store) as launchpad,
    ):
        keep_ids_unique(launchpad)
        _skip_needless_pings(launchpad)
        fworker = None
        while not (stopping.is_set() or has_faulted) and (parent is None or parent.is_alive()):
            try:
                fworker = fworker or settings.load_fworker()
                launched, failures = _launch(launchpad, fworker, folder_prefix), 0
            except Exception as error:  # whatever is left half done, recovery will find
                logger.warning("cannot launch a job: %s", briefly(error))
                launched = False
                if not is_outage(error):
                    failures += 1
                if failures == _MOST_FAILURES:
                    sys.exit(GAVE_UP)
            if not launched:
                time.sleep(POLL_SECONDS)


def _skip_needless_pings(launchpad: LaunchPad) -> None:
    """FireWorks pings a launch as its task starts and twice as it ends: a sixth of its cost."""
    send, shortest_gap = launchpad.ping_launch, heartbeat_interval() / 2
    last_id, last_time = None, 0.0

    def ping(launch_id: int, ptime: Any = None, checkpoint: Any = None) -> None:
        nonlocal last_id, last_time
        if checkpoint or launch_id != last_id or time.monotonic() - last_time > shortest_gap:
            last_id, last_time = launch_id, time.monotonic()
            send(launch_id, ptime, checkpoint)

    launchpad.ping_launch = ping


def _launch(launchpad: LaunchPad, fworker: FWorker, folder_prefix: Path) -> bool:
    """Run one job in a new folder, which stays if the job wrote to it. False if none is ready."""
    folder = Path(tempfile.mkdtemp(prefix=folder_prefix.name, dir=folder_prefix.parent))
    try:
        with chdir(folder):
            # On a full disk FireWorks would take one job after another, and lose each.
            Path("FW.json").write_bytes(bytes(_ROOM_FOR_A_LAUNCH))
            # Jobs that were given back come last, in case it is they that break nodes.
            untried = _narrowed(fworker, {f"spec.{GIVEN_BACK}": None})
            return any(
                Rocket(launchpad, each, None).run(err_file=io.StringIO())
                for each in (untried, fworker)
            )
    finally:
        launchpad.backup_launch_data.clear()  # FireWorks keeps one entry per launch, for ever
        if all(file.name == "FW.json" for file in folder.iterdir()):
            shutil.rmtree(folder)


def log_one_line_per_event() -> None:
    """Silence FireWorks and jobflow, and log our own events with a time and no password."""
    for name in CHATTY_LOGGERS:
        logging.getLogger(name).disabled = True

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return without_password(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    ours = logging.getLogger("hessflow")
    ours.handlers, ours.propagate = [handler], False
    ours.setLevel(logging.INFO)
