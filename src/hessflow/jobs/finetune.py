"""Fine-tune a potential on the Hessians in the store."""

import filecmp
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from jobflow import CURRENT_JOB, Maker, job
from maggma.stores import MemoryStore

from hessflow import defaults
from hessflow.errors import SettingsError, StoreError, setting
from hessflow.jobs.inputs import ResultJob, job_config
from hessflow.jobs.results import database
from hessflow.methods.finetuning.examples import (
    Example,
    TrainingSet,
    split,
    usable_examples,
    write_training_set,
)
from hessflow.potentials.loading import load_for_training, trainable_name
from hessflow.potentials.names import PotentialName, file_fingerprint
from hessflow.schemas.finetuning import FineTuning, FineTuningSettings, Loss
from hessflow.store import ResultStore, StoreArgument, accepts_location
from hessflow.store.filters import criteria
from hessflow.structures.species import formula_named


@dataclass
class FineTuneMaker(Maker):
    """Make jobs that train a potential on stored Hessians and write a checkpoint.

    Parameters
    ----------
    potential
        The SevenNet or fairchem model to start from.
    loss
        ``difference`` fits the differences of forces between opposite displacements, which are the
        curvature; ``force`` fits the forces themselves.
    epochs, directions
        In each epoch, each system is displaced both ways along this many directions.
    learning_rate
        At its peak, relative to the size of each layer's weights.
    anchor
        The weight of all that Hessians do not tell: energies, bare slabs and gases; 0 frees it.
    seed
        Of the split, the order of the systems and the directions.
    """

    potential: str
    loss: Loss = defaults.LOSS
    epochs: int = defaults.EPOCHS
    learning_rate: float = defaults.LEARNING_RATE
    directions: int = defaults.DIRECTIONS
    anchor: float = defaults.ANCHOR
    seed: int = defaults.SEED
    name: str = "fine-tuning"

    def __post_init__(self) -> None:
        self.potential = str(trainable_name(self.potential))
        self.settings()

    def settings(self) -> FineTuningSettings:
        """The Maker's fields, checked, as the result records them."""
        values = {name: getattr(self, name) for name in FineTuningSettings.model_fields}
        return FineTuningSettings.checked(**values)

    def make(
        self,
        output: str | Path,
        reference: str | None = None,
        *,
        hold_out: Sequence[str] | str = (),
        flagged: bool = False,
        overwrite: bool = False,
        after: Any = None,
        **filters: Any,
    ) -> ResultJob[FineTuning]:
        """Make a job whose output is a `FineTuning`. It queries the store when it runs.

        Parameters
        ----------
        output
            The checkpoint to write. Until then, the state of the run is kept beside it.
        reference
            The method to learn from; by default, the one DFT method that matches.
        hold_out
            The adsorbates that choose the epoch; by default, a fifth of the systems.
        flagged
            Use flagged references too.
        after
            Outputs of jobs to wait for, such as those that calculate the references.
        **filters
            Which results to use; see `Filters`.
        """
        path = Path(output).expanduser().absolute()
        base = PotentialName.parse(self.potential).checkpoint
        if base and base.resolve() == path.resolve():
            raise SettingsError(
                f"the base model must outlast the run; name another {setting('output')}"
            )
        query = _HessianQuery.of(reference, hold_out, flagged, filters)
        made = self.train(str(path), vars(query), overwrite, after)
        made.append_name(f": {path.name}", dynamic=False)
        return made

    @job(config=job_config("ml"))
    def train(self, output: str, query: dict[str, Any], overwrite: bool, _: Any) -> FineTuning:
        store, path, asked = _store_to_query(), Path(output), _HessianQuery(**query)
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise SettingsError(f"cannot write {path}: name a file in a folder that is writable")
        examples, counts = asked.examples(store)
        model = load_for_training(
            self.potential, {z for each in examples for z in each.atoms.numbers}
        )
        data = split(examples, counts, asked.hold_out, self.seed, model.method.training)

        from hessflow.methods.finetuning.training import FineTuningRun  # needs torch

        run = FineTuningRun(model, data, self.settings(), path)
        stored = store.lookup(run.id, FineTuning)
        if stored and path.exists() and file_fingerprint(path) == stored.method.fingerprint:
            run.state_file.unlink(missing_ok=True)
            return stored
        taken = SettingsError(
            f"{path} exists; name another {setting('output')}, or give {setting('overwrite', True)}"
        )
        if path.exists() and not (overwrite or run.state_file.exists()):
            raise taken
        new = run.state_file.with_suffix(".new")
        document = run.train(new)
        # Another run may have written there meanwhile; or this one, just before it was killed.
        if path.exists() and not (overwrite or filecmp.cmp(new, path, shallow=False)):
            new.unlink()
            raise taken
        new.replace(path)
        # At once, since only the run's state says that the checkpoint is its own. A stored run has
        # lost its checkpoint, and training on a GPU does not repeat to the bit.
        if stored:
            store.replace(document)
        else:
            store.save(document)
        run.state_file.unlink()
        return document


def _store_to_query() -> ResultStore:
    """The job's database, or jobflow's default store, which has the flow's earlier results."""
    if store := database():
        return store
    if type(CURRENT_JOB.store.docs_store) is MemoryStore:
        return ResultStore(CURRENT_JOB.store)
    raise StoreError(
        "fine-tuning reads its Hessians from the store, and this job was started without one, "
        "as under jobflow-remote; run it with hessflow's `run` or `submit`"
    )


@dataclass(frozen=True)
class _HessianQuery:
    """Which Hessians to use, in a form that survives a launchpad."""

    filters: dict[str, Any]
    hold_out: list[str]
    flagged: bool

    @classmethod
    def of(
        cls, reference: str | None, hold_out: Sequence[str] | str, flagged: bool, filters: Any
    ) -> Self:
        filters = filters | ({"method": reference} if reference else {})
        criteria(filters)  # so that a mistake shows before the job is queued
        names = [hold_out] if isinstance(hold_out, str) else hold_out
        return cls(filters, sorted(map(formula_named, names)), flagged)

    def examples(self, store: ResultStore) -> tuple[list[Example], Counter[str]]:
        named = bool(self.filters.get("method"))
        return usable_examples(store.find(**self.filters), named, self.flagged)


@accepts_location
def export_training_set(
    store: StoreArgument,
    folder: str | Path,
    format: str,
    reference: str | None = None,
    *,
    hold_out: Sequence[str] | str = (),
    flagged: bool = False,
    seed: int = defaults.SEED,
    **filters: Any,
) -> TrainingSet:
    """Write the Hessians that `FineTuneMaker` would use, for a model's own trainer.

    Parameters
    ----------
    store
        An open store, or its location.
    folder
        Where to write the training and validation files.
    format
        ``"sevennet"`` or ``"fairchem"``.
    reference, hold_out, flagged, **filters
        As for `FineTuneMaker.make`.
    seed
        Of the split between training and validation.

    Returns
    -------
    TrainingSet
        The systems that were written, as they were split.
    """
    query = _HessianQuery.of(reference, hold_out, flagged, filters)
    examples, counts = query.examples(store)
    data = split(examples, counts, query.hold_out, seed)
    write_training_set(data, Path(folder).expanduser(), format)
    return data
