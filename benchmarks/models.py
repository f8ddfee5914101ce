"""The potentials of the benchmarks, and their packages' own calculators.

Two names stand for untrained checkpoints of a published model's architecture and size:
`sevennet:omni-sized` and `fairchem:uma-small`.
"""

from pathlib import Path

from hessflow.potentials.names import PotentialName


def resolved(potential, folder):
    if potential == "sevennet:omni-sized":
        from tests.sevennet_checkpoints import omni_sized_checkpoint

        return f"sevennet:{omni_sized_checkpoint(Path(folder, 'omni-sized.pth'))}:oc20"
    if potential == "fairchem:uma-small":
        from tests.fairchem_checkpoints import uma_small_checkpoint

        return f"fairchem:{uma_small_checkpoint(Path(folder, 'uma-small.pt'))}:oc20"
    return potential


def stock_calculator(potential):
    """On a GPU if there is one, as hessflow is."""
    name = PotentialName.parse(potential)
    if name.backend == "sevennet":
        from sevenn.calculator import SevenNetCalculator

        return SevenNetCalculator(name.model, modal=name.task)
    from fairchem.core import FAIRChemCalculator
    from fairchem.core.units.mlip_unit import load_predict_unit

    return FAIRChemCalculator(load_predict_unit(name.model, "batch"), name.task)
