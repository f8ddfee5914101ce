"""A small study on built-in structures, which fills every page of the dashboard."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from hessflow.cli import options
from hessflow.cli.console import note, print_json

if TYPE_CHECKING:
    from ase import Atoms
    from jobflow import Job, Maker

    from hessflow.analysis.columns import Column, Row
    from hessflow.cli.batch import MakeJob
    from hessflow.store import ResultStore

# An adsorbate's symbols, its positions and its height (Å), and its site
Placement = tuple[str, Sequence[tuple[float, float, float]], float, object]

ATOM = [(0, 0, 0)]
METHYL = [(0, 0, 0), (1.03, 0, 0.36), (-0.51, 0.89, 0.36), (-0.51, -0.89, 0.36)]
HYDROGEN: Placement = ("H", ATOM, 0.9, "fcc")
ADSORBATES: list[Placement] = [
    HYDROGEN,
    ("O", ATOM, 1.2, "fcc"),
    ("CO", [(0, 0, 0), (0, 0, 1.19)], 1.35, "fcc"),
    ("OH", [(0, 0, 0), (0.9, 0.2, 0.3)], 2.0, "ontop"),
    ("NH", [(0, 0, 0), (0, 0, 1.02)], 1.1, "fcc"),
    ("CH3", METHYL, 2.08, "ontop"),
]
# CO leans off its top site towards O on the bridge across the hollow.
SADDLE_GUESS: list[Placement] = [
    ("CO", [(0, 0, 0), (0, 0, 1.15)], 1.9, (0.43, 0.25)),
    ("O", ATOM, 1.5, (2.1, 1.21)),
]
GASES = ("H2O", "CO", "O2", "CO2")
RIVALS = ("sevennet:7net-l3i5", "sevennet:7net-mf-0:PBE")
LABELS = {"study": "demo"}


def demo(
    potential: options.Potential = "sevennet:7net-0",
    against: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A potential to compare with it; may be repeated. "
            "Default: the two other SevenNet models that need no download.",
        ),
    ] = None,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Run Hessians, a saddle search and an energy map of built-in adsorbates on Pt(111)."""
    from hessflow import CPESMaker, MLVibrationMaker, SellaRefineMaker, open_store
    from hessflow.analysis import columns
    from hessflow.cli import batch
    from hessflow.flows.references import gas_molecule
    from hessflow.jobs.clean_slab import CleanSlabMaker

    minima = {f"{each[0]} on Pt(111)": _platinum(each) for each in ADSORBATES}
    minima |= {f"{name} gas": gas_molecule(name) for name in GASES}
    guess = _platinum(*SADDLE_GUESS)
    carbon, oxygen = len(guess) - 3, len(guess) - 1
    with open_store(store) as results:
        study = _Study(results, show_tables=not json)
        maker = MLVibrationMaker(potential, relax=True)
        batch.announce_potential(maker.potential, maker.tuned, list(minima.items()))
        study.calculate("Hessians", maker, minima, columns.VIB)
        study.calculate(
            "The saddle of CO oxidation",
            SellaRefineMaker(potential),
            {"CO + O on Pt(111)": guess},
            columns.REFINE,
            forming=[(carbon, oxygen)],
        )
        study.calculate("The clean slab", CleanSlabMaker(potential), {"Pt(111)": _platinum()})
        study.repeat_with(against or RIVALS)
        hydrogen = {"H over Pt(111)": _platinum(HYDROGEN)}
        study.calculate("An energy map", CPESMaker(potential), hydrogen, columns.CPES)
    if json:
        print_json(study.rows)
    where = f" --store {shlex.quote(store)}" if store else ""
    note(f"Stored in {results.name}. Next: hessflow list, show ID, gibbs -T 500 --isotope D")
    note(f"To see it all in a browser, run: hessflow dashboard{where}", "bold")
    if any("error" in row for row in study.rows):
        raise Exit(1)


@dataclass
class _Study:
    """Runs batches under headings, and gathers their ``rows``."""

    store: "ResultStore"
    show_tables: bool
    rows: "list[Row]" = field(default_factory=list)

    def calculate(
        self,
        title: str,
        maker: "Maker",
        structures: "dict[str, Atoms]",
        columns: "Sequence[Column]" = (),
        **keywords: object,
    ) -> None:
        from hessflow.cli.tables import print_rows

        def make_job(source: str, atoms: "Atoms") -> "Job":
            return maker.make(atoms, source=source, labels=LABELS, **keywords)

        rows = self._run(title, structures, make_job)
        if columns and self.show_tables:
            print_rows(rows, columns, json=False)

    def repeat_with(self, potentials: Sequence[str]) -> None:
        """Take other potentials' Hessians at the adsorbates' geometries so far."""
        from hessflow import MLVibrationMaker, at_geometry_of

        adsorbed = [row for row in self.rows if row.get("kind") in ("minimum", "transition_state")]
        known: dict[str, Any] = {row["source"]: self.store.get(row["id"]) for row in adsorbed}
        structures = {source: each.geometry.to_atoms() for source, each in known.items()}

        def make_job(maker: MLVibrationMaker, source: str, _: "Atoms") -> "Job":
            return at_geometry_of(known[source], maker)

        for maker in map(MLVibrationMaker, potentials):
            title = f"{maker.potential} at the same geometries"
            self._run(title, structures, partial(make_job, maker))

    def _run(self, title: str, structures: "dict[str, Atoms]", make_job: "MakeJob") -> "list[Row]":
        from hessflow.analysis.conditions import Conditions
        from hessflow.cli.batch import run_batch

        note(title, "bold")
        rows = run_batch(list(structures.items()), make_job, self.store, Conditions())
        self.rows += rows
        return rows


def _platinum(*placements: Placement) -> "Atoms":
    """Pt(111) with each adsorbate at its height and site."""
    from ase import Atoms
    from ase.build import add_adsorbate, fcc111
    from ase.constraints import FixAtoms

    slab = fcc111("Pt", (3, 3, 3), a=3.97, vacuum=10.0)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    for symbols, positions, height, site in placements:
        add_adsorbate(slab, Atoms(symbols, positions), height, site)
    return slab
