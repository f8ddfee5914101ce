"""One worker process: launch rockets, one after another, with the model staying loaded."""

import io
import logging
import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from fireworks import FWorker, LaunchPad
from fireworks.core.rocket import Rocket

from hessflow.engines.campaign.launchpad import keep_ids_unique, load_fworker, open_launchpad
from hessflow.engines.campaign.task import stopping, worker_store
from hessflow.errors import without_password
from hessflow.store.errors import briefly, is_outage

POLL_SECONDS = 0.5
MOST_FAILURES = 10  # in a row, outages apart
GAVE_UP = 75  # the exit status after that
CHATTY_LOGGERS = ("rocket.launcher", "launchpad", "jobflow.core.job")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerSettings:
    store: str | None
    launchpad: str | None
    fworker: Path | None
    categories: list[str]

    def load_fworker(self) -> FWorker:
        return load_fworker(self.fworker, self.categories, worker_store(self.store).identity)


def stop_on(*signals: signal.Signals) -> None:
    """Note these signals in ``stopping``, to be acted on between jobs."""
    stopping.clear()
    for number in signals:
        signal.signal(number, lambda *_: stopping.set())


def work(settings: WorkerSettings, folder_prefix: Path) -> None:
    """Run jobs in folders named ``folder_prefix``… until SIGTERM, or until the parent is gone."""
    stop_on(signal.SIGTERM)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which decides
    log_one_line_per_event()
    parent, failures = multiprocessing.parent_process(), 0
    with open_launchpad(settings.launchpad, settings.store) as launchpad:
        keep_ids_unique(launchpad)
        fworker = None
        while not stopping.is_set() and (parent is None or parent.is_alive()):
            try:
                fworker = fworker or settings.load_fworker()
                launched, failures = _launch(launchpad, fworker, folder_prefix), 0
            except Exception as error:  # whatever is left half done, recovery will find
                logger.warning("cannot launch a job: %s", briefly(error))
                launched, failures = False, failures + (not is_outage(error))
                if failures == MOST_FAILURES:
                    sys.exit(GAVE_UP)
            if not launched:
                time.sleep(POLL_SECONDS)


def _launch(launchpad: LaunchPad, fworker: FWorker, folder_prefix: Path) -> bool:
    folder = Path(tempfile.mkdtemp(prefix=folder_prefix.name, dir=folder_prefix.parent))
    try:
        with chdir(folder):
            return Rocket(launchpad, fworker, None).run(err_file=io.StringIO())
    finally:
        launchpad.backup_launch_data.clear()  # FireWorks keeps one entry per launch, for ever
        if all(file.name == "FW.json" for file in folder.iterdir()):
            shutil.rmtree(folder)


def log_one_line_per_event() -> None:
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
