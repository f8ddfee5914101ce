"""A small study of CO oxidation, which fills every page of the dashboard."""

import shlex
from typing import Annotated

from typer import Exit, Option

from hessflow.cli import options
from hessflow.cli.console import note, print_json
from hessflow.cli.study import print_study, report_problems, showing_progress

STEPS = """
temperature = 500
O2(g) + 2* -> 2 O*
CO(g) + * -> CO*
CO* + O* -> TS -> CO2(g) + 2*
"""
NAME = "CO oxidation"
SLAB = "Pt(111) 2x2x3"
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
    """Study CO oxidation on Pt(111), then compare potentials and map the energy of O."""
    from ase import Atoms

    from hessflow import CPESMaker, MLVibrationMaker, at_geometry_of, open_store, run_study
    from hessflow.analysis.conditions import Conditions
    from hessflow.analysis.table import summarise
    from hessflow.cli.batch import run_batch
    from hessflow.schemas.cpes import CPESDocument

    mapper, rivals = CPESMaker(potential), [MLVibrationMaker(each) for each in against or RIVALS]
    with open_store(store) as results:
        note(f"{NAME} on {SLAB}", "bold")
        with showing_progress() as report:
            study = run_study(
                STEPS, SLAB, potential, results, name=NAME, labels=LABELS, report=report
            )
        stored = results.find(labels=LABELS, method=mapper.potential)
        found = [each for each in stored if not isinstance(each, CPESDocument)]
        adsorbed = [each for each in found if each.slab]
        jobs = {
            f"{each.short_id}, {each.source}, with {rival.potential}": at_geometry_of(each, rival)
            for rival in rivals
            for each in adsorbed
        }
        oxygens = [each for each in adsorbed if each.species == "O"]
        for each in sorted(oxygens, key=lambda each: each.energy_ev or 0)[:1]:
            jobs["a map of O"] = mapper.make(each.geometry, source=f"O over {SLAB}", labels=LABELS)
        note("Other potentials at the same geometries, and an energy map", "bold")
        inputs = [(name, Atoms()) for name in jobs]
        rows = run_batch(inputs, lambda name, _: jobs[name], results, Conditions())
    if json:
        print_json([summarise(each, Conditions()) for each in found] + rows)
    else:
        print_study(study)
    report_problems(study)
    where = f" --store {shlex.quote(store)}" if store else ""
    note(f"Stored in {results.name}. Next: hessflow list, show ID, gibbs -T 500 --isotope 13C")
    note(f"To see it all in a browser, run: hessflow dashboard{where}", "bold")
    raise Exit(1 if study.problems or any("error" in row for row in rows) else 0)
