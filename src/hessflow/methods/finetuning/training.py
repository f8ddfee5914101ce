"""Train epoch by epoch, keep the best, and survive a kill."""

import logging
import time
from glob import escape
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from hessflow.errors import PotentialError
from hessflow.methods.finetuning.examples import Example, TrainingSet, surroundings_of
from hessflow.methods.finetuning.losses import dft_anchor, gas_anchors, learn_example, slab_anchor
from hessflow.methods.finetuning.scores import (
    assess,
    drift_of,
    energies_of,
    energy_residuals,
    errors_of,
)
from hessflow.methods.system import provenance
from hessflow.potentials.names import PotentialName, file_fingerprint
from hessflow.potentials.training import Student
from hessflow.schemas.document import ID_LENGTH, id_of
from hessflow.schemas.finetuning import Epoch, FineTuning, FineTuningSettings
from hessflow.schemas.method import Training

WARM_UP = 0.05  # of all steps
History = TypeAdapter(list[Epoch])

logger = logging.getLogger(__name__)


class Lessons:
    """Made while the ``student`` is still the base model, whose ``energies`` are given."""

    def __init__(
        self,
        student: Student,
        energies: dict[Example, float],
        settings: FineTuningSettings,
        rng: np.random.Generator,
    ) -> None:
        self._student, self._settings, self._examples = student, settings, list(energies)
        # DFT's energies, on the base model's zero so that they still go with its slabs and gases.
        residuals = energy_residuals(energies, energies)
        self._energies = [energy - residuals.get(each, 0) for each, energy in energies.items()]
        self._anchors = [
            (slab_anchor(student, each, rng), dft_anchor(student, each, energy))
            for each, energy in zip(self._examples, self._energies, strict=True)
        ]
        self.gases = gas_anchors(student, {z for each in energies for z in each.atoms.numbers})

    def teach(self, epoch: int) -> float:
        """One step for each system, with one anchor. Returns the mean loss."""
        student, settings, count = self._student, self._settings, len(self._examples)
        rng, losses = np.random.default_rng([settings.seed, epoch]), []  # so a kill changes nothing
        for step, index in enumerate(rng.permutation(count)):
            example, energy = self._examples[index], self._energies[index]
            losses.append(learn_example(student, example, energy, settings, rng))
            gas = self.gases[rng.integers(len(self.gases))] if self.gases else None
            turn = step if count >= 3 else epoch
            if (anchor := (*self._anchors[index], gas)[turn % 3]) and settings.anchor:
                anchor.learn(student, settings.anchor)
            progress = (epoch - 1 + (step + 0.5) / count) / settings.epochs
            student.update(settings.learning_rate * min(progress / WARM_UP, 1 - progress))
        return float(np.mean(losses))


class FineTuningRun:
    """Identified on creation, so that it can be looked up first."""

    def __init__(
        self, student: Student, data: TrainingSet, settings: FineTuningSettings, output: Path
    ) -> None:
        self.student, self.data, self.settings, self.output = student, data, settings, output
        self._ids = [[each.document.id for each in part] for part in (data.training, data.held_out)]
        work = [
            FineTuning.TYPE,
            student.method.model,
            self._ids,
            settings.model_dump(),
            str(output),
        ]
        self.id = id_of(work)
        self.state_file = output.with_name(f"{output.name}.{self.id[:ID_LENGTH]}.resume")

    def train(self, file: Path) -> FineTuning:
        """Write the best epoch to ``file``, which the caller then moves to the output."""
        student, data, rng = self.student, self.data, np.random.default_rng(self.settings.seed)
        started, everything = time.perf_counter(), data.training + data.held_out
        # All that is needed of the base model is measured now, so it need not be loaded twice.
        base, untrained = energies_of(student, everything), errors_of(student, data.held_out)
        before = assess(student, data, untrained, base)
        slabs = [slab_anchor(student, each, rng) for each in data.held_out]
        lessons = Lessons(student, {each: base[each] for each in data.training}, self.settings, rng)
        seconds = time.perf_counter() - started
        epochs = [Epoch(epoch=0, loss=None, seconds=seconds, **dict(untrained))]

        if self.state_file.exists():
            epochs = History.validate_json(student.load_state(self.state_file))
            logger.info("resuming after epoch %d", epochs[-1].epoch)
        elif stale := next(self.output.parent.glob(f"{escape(self.output.name)}.*.resume"), None):
            logger.warning(
                "starting afresh, since %s is for other systems or settings; select the same ones "
                "to resume it, or delete it",
                stale,
            )
        while len(epochs) <= self.settings.epochs:
            epochs.append(self._epoch(len(epochs), lessons))
            if _best(epochs) is epochs[-1]:
                student.keep_as_best()
            student.save_state(self.state_file, History.dump_json(epochs).decode())
        student.return_to_best()

        energies = energies_of(student, everything)
        changes = [energies[each] - base[each] for each in data.held_out]
        training = (student.method.training or Training()).extended(
            surroundings_of(data.training),
            {symbol for each in data.training for symbol in each.atoms.symbols},
        )
        student.save_checkpoint(file, training)
        name = PotentialName(student.method.backend, str(self.output), student.method.task)
        identity = {"name": str(name), "fingerprint": file_fingerprint(file), "training": training}
        return FineTuning(
            id=self.id,
            base=student.method,
            method=student.method.model_copy(update=identity | {"trained_on_surfaces": None}),
            reference=data.reference,
            settings=self.settings,
            training_ids=self._ids[0],
            held_out_ids=self._ids[1],
            held_out_adsorbates=sorted({each.family for each in data.held_out}),
            counts=data.counts,
            epochs=epochs,
            best_epoch=_best(epochs).epoch,
            before=before,
            after=assess(student, data, _best(epochs), energies),
            drift=drift_of(student, changes, slabs, lessons.gases),
            provenance=provenance(student, self._geometries(), sum(e.seconds for e in epochs)),
        )

    def _epoch(self, number: int, lessons: Lessons) -> Epoch:
        started = time.perf_counter()
        try:
            loss = lessons.teach(number)
            errors = errors_of(self.student, self.data.held_out)
        except PotentialError as error:
            raise PotentialError(
                f"training diverged in epoch {number}; lower the --learning-rate"
            ) from error
        logger.info(
            "epoch %d of %d: loss %.3f, held-out frequency error %.1f cm⁻¹",
            *(number, self.settings.epochs, loss, errors.frequency_mae_cm),
        )
        return Epoch(epoch=number, loss=loss, seconds=time.perf_counter() - started, **dict(errors))

    def _geometries(self) -> int:
        pairs = (min(self.settings.directions, each.positions.size) for each in self.data.training)
        return 2 * sum(pairs) * self.settings.epochs


def _best(epochs: list[Epoch]) -> Epoch:
    return min(epochs, key=lambda each: each.frequency_mae_cm)
