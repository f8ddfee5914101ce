"""Calculate or queue what some steps lack, before a command reads their results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from typer import Exit, Option

from hessflow.cli.console import note, print_json
from hessflow.cli.options import Destination
from hessflow.cli.startup import collect_garbage
from hessflow.errors import SettingsError

if TYPE_CHECKING:
    from ase import Atoms
    from jobflow import Flow

    from hessflow.store import ResultStore


@dataclass
class ComputeOptions:
    """Whether to calculate what is missing, and on which slab."""

    HEADING: ClassVar = "Calculating what is missing"

    compute: Annotated[
        bool,
        Option("--compute", help="First calculate missing gases and slabs, and relax states."),
    ] = False
    slab: Annotated[
        str | None,
        Option(metavar="FILE", help="With --compute: the clean slab, if it is asked for."),
    ] = None

    @contextmanager
    def completed_store(
        self, steps: list[str | Path], settings: dict[str, Any], destination: Destination
    ) -> Iterator["ResultStore"]:
        """Open the store, and calculate what the steps lack. If that is only queued, exit."""
        from hessflow.store import open_store

        if (self.slab or destination.submit) and not self.compute:
            raise SettingsError("--slab and --submit need --compute")
        slab = self._clean_slab()
        with open_store(destination.store, create=False) as results:
            if self.compute:
                from hessflow.flows.missing import compute_missing, missing_references

                collect_garbage()
                if destination.submit:
                    flows = missing_references(steps, results, slab, **settings)
                    submit_and_tell(flows, destination, "--compute --submit")
                    raise Exit
                with redirect_stdout(sys.stderr):  # calculators that print must not spoil the JSON
                    compute_missing(steps, results, slab, report=_announce, **settings)
            yield results

    def _clean_slab(self) -> "Atoms | None":
        if self.slab is None:
            return None
        from hessflow.readers.structures import read_slab

        if isinstance(slab := read_slab(self.slab), str):
            raise SettingsError(
                "--compute completes results of your own, so its --slab is the file that they were "
                f"built on. To build the steps on {slab}, run `hessflow study` with this --slab "
                "and a --potential"
            )
        return slab


def _announce(job_name: str) -> None:
    note(f"calculating {job_name}")


def submit_and_tell(flows: "list[Flow]", to: Destination, typed: str) -> None:
    """Queue the flows, and say how to go on: without the options that were ``typed``."""
    from hessflow.engines.campaign.submit import submit

    submissions = submit(flows, to.store, to.launchpad, to.category)
    if to.json:
        print_json([each._asdict() for each in submissions])
    new = sum(each.new for each in submissions)
    note(
        f"{new} submitted, {len(submissions) - new} already queued. "
        f"Next: hessflow worker, then this command without {typed}"
    )
