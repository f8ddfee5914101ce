"""The demo's structures and calculations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms
from jobflow import Job, Maker

from hessflow.analysis.conditions import Conditions
from hessflow.analysis.table import Row
from hessflow.cli import batch, saddle_tables, tables
from hessflow.cli.console import note
from hessflow.flows.paired import at_geometry_of
from hessflow.flows.references import gas_molecule
from hessflow.jobs.clean_slab import CleanSlabMaker
from hessflow.jobs.cpes import CPESMaker
from hessflow.jobs.saddle import SellaRefineMaker
from hessflow.jobs.vibration import MLVibrationMaker
from hessflow.schemas.vibration import Kind
from hessflow.store import ResultStore

RIVALS = ("sevennet:7net-l3i5", "sevennet:7net-mf-0:PBE")
GASES = ("H2O", "CO", "O2", "CO2")
LABELS = {"study": "demo"}
METHYL = [(0, 0, 0), (1.03, 0, 0.36), (-0.51, 0.89, 0.36), (-0.51, -0.89, 0.36)]
ADSORBATES = {
    "H": (Atoms("H"), 0.9, "fcc"),
    "O": (Atoms("O"), 1.2, "fcc"),
    "CO": (Atoms("CO", [(0, 0, 0), (0, 0, 1.19)]), 1.35, "fcc"),
    "OH": (Atoms("OH", [(0, 0, 0), (0.9, 0.2, 0.3)]), 2.0, "ontop"),
    "NH": (Atoms("NH", [(0, 0, 0), (0, 0, 1.02)]), 1.1, "fcc"),
    "CH3": (Atoms("CH3", METHYL), 2.08, "ontop"),
}


@dataclass
class Study:
    """``rows`` gains one for each calculation."""

    potential: str
    store: ResultStore
    show_tables: bool
    rows: list[Row] = field(default_factory=list)

    def minima(self) -> None:
        inputs = {f"{name} on Pt(111)": platinum(each) for name, each in ADSORBATES.items()}
        inputs |= {f"{name} gas": gas_molecule(name) for name in GASES}
        maker = MLVibrationMaker(self.potential, relax=True)
        batch.announce_potential(maker.potential, maker.tuned, list(inputs.items()))
        self._make("Hessians", maker, inputs, tables.VIB)

    def oxidation(self) -> None:
        # CO leans off its top site towards O on the bridge across the hollow.
        carbon_monoxide = Atoms("CO", [(0, 0, 0), (0, 0, 1.15)])
        guess = platinum((carbon_monoxide, 1.9, (0.43, 0.25)), (Atoms("O"), 1.5, (2.1, 1.21)))
        carbon, oxygen = len(guess) - 3, len(guess) - 1
        self._make(
            "The saddle of CO oxidation",
            SellaRefineMaker(self.potential),
            {"CO + O on Pt(111)": guess},
            saddle_tables.REFINE,
            forming=[(carbon, oxygen)],
        )
        self._make("The clean slab", CleanSlabMaker(self.potential), {"Pt(111)": platinum()})

    def energy_map(self) -> None:
        inputs = {"H over Pt(111)": platinum(ADSORBATES["H"])}
        self._make("An energy map", CPESMaker(self.potential), inputs, tables.CPES)

    def comparison(self, rivals: Sequence[str]) -> None:
        found = [
            row for row in self.rows if row.get("kind") in (Kind.MINIMUM, Kind.TRANSITION_STATE)
        ]
        known = {row["source"]: self.store.get(row["id"]) for row in found}
        inputs = {source: each.geometry.to_atoms() for source, each in known.items()}

        def make_job(maker: MLVibrationMaker, source: str, _: Atoms) -> Job:
            return at_geometry_of(known[source], maker)

        for maker in map(MLVibrationMaker, rivals):
            self._run(f"{maker.potential} at the same geometries", inputs, partial(make_job, maker))

    def _make(
        self,
        title: str,
        maker: Maker,
        inputs: dict[str, Atoms],
        columns: Sequence[tables.Column] = (),
        **options: object,
    ) -> None:
        def make_job(source: str, atoms: Atoms) -> Job:
            return maker.make(atoms, source=source, labels=LABELS, **options)

        rows = self._run(title, inputs, make_job)
        if columns and self.show_tables:
            tables.print_rows(rows, columns, json=False)

    def _run(self, title: str, inputs: dict[str, Atoms], make_job: batch.MakeJob) -> list[Row]:
        note(title, "bold")
        rows = batch.run_batch(list(inputs.items()), make_job, self.store, Conditions())
        self.rows += rows
        return rows


def platinum(*placements: tuple[Atoms, float, object]) -> Atoms:
    """Pt(111) with each adsorbate at its height and site."""
    slab = fcc111("Pt", (3, 3, 3), a=3.97, vacuum=10.0)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    for placement in placements:
        add_adsorbate(slab, *placement)
    return slab
