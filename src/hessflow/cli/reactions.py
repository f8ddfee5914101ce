"""The command for reaction free energies."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from hessflow.cli import options
from hessflow.cli.groups import Destination
from hessflow.errors import SettingsError
from hessflow.files import FIGURES, TABLES, check_output

if TYPE_CHECKING:
    from jobflow import Flow

    from hessflow.store import ResultStore


def _repeated(name: str, metavar: str, help: str, *others: str) -> Any:
    return Option(name, *others, metavar=metavar, help=f"{help}; may be repeated.")


Texts = list[str] | None


def reactions(
    *,
    steps: Annotated[
        list[str],
        Argument(metavar="FILE|STEP...", help="Files of steps, or steps like 'CO(g) + * -> CO*'."),
    ],
    temperature: Annotated[
        Texts, _repeated("--temperature", "K", "Like 500 or 300:800:50. Default: 300", "-T")
    ] = None,
    pressure: Annotated[
        Texts, _repeated("--pressure", "[GAS=]BAR", "Of one gas, or of all others. Default: 1")
    ] = None,
    potential: Annotated[
        Texts, _repeated("--electrode-potential", "V", "Against the SHE, for H+ + e-", "-U")
    ] = None,
    ph: Annotated[Texts, _repeated("--ph", "PH", "For H+ + e-. Default: 0")] = None,
    surface: Annotated[
        Texts, _repeated("--surface", "NAME", "Elements, formula, label, or a result's id")
    ] = None,
    method: Annotated[
        Texts, _repeated("--method", "NAME", "Of the adsorbates' results", "--potential")
    ] = None,
    correction: Annotated[
        Texts, _repeated("--correction", "NAME=EV", "Added to the energy of O2, OH* or TS")
    ] = None,
    energy: Annotated[
        Texts, _repeated("--energy", "GAS=EV", "Replaces a gas's energy, or with *, the slab's")
    ] = None,
    sticking: Annotated[Texts, _repeated("--sticking", "GAS=S", "From 0 to 1. Default: 1")] = None,
    energy_method: Annotated[
        str | None, Option(metavar="NAME|ID", help="Take energies from DFT at the same geometries.")
    ] = None,
    gas_method: Annotated[
        str | None, Option(metavar="NAME", help="For gases that the method has no results for.")
    ] = None,
    entropy: Annotated[
        Literal["harmonic", "cpes"], Option(case_sensitive=False, help="Of the adsorbates.")
    ] = "harmonic",
    rule: options.Rule = "floor",
    calibration: options.Calibration = None,
    allow: Annotated[Texts, _repeated("--allow", "FLAG", "Use results with this flag")] = None,
    site_area: Annotated[
        float | None, Option(help="For adsorption rates, in Å². Default: the primitive cell's.")
    ] = None,
    diagram: Annotated[
        list[Path] | None, _repeated("--diagram", "FILE", "Draw it as .svg, .png or .pdf")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table as .csv, .json, .md or .tex.")
    ] = None,
    compute: Annotated[
        bool,
        Option("--compute", help="First calculate what is missing, and bring states to rest."),
    ] = False,
    slab: Annotated[
        str | None,
        Option(metavar="FILE", help="With --compute: the clean slab, if it is asked for."),
    ] = None,
    overwrite: options.Overwrite = False,
    destination: Destination,
) -> None:
    """Give reaction free energies, barriers, rates and diagrams from stored results."""
    from hessflow.analysis.reactions.results import reaction_energies
    from hessflow.cli.reaction_output import print_reactions, write_files
    from hessflow.readers.reactions.settings import add_settings
    from hessflow.readers.reactions.steps import looks_like_a_step
    from hessflow.store import open_store

    if (slab or destination.submit) and not compute:
        raise SettingsError("--slab and --submit need --compute")
    if any(re.match(r"\s*[-+−.\d]", name) for name in method or ()):
        raise SettingsError("--potential names a model here; for an electrode's, give -U")
    check_output(output, TABLES, overwrite)
    for file in diagram or ():
        check_output(file, FIGURES, overwrite)
    sources = [text if looks_like_a_step(text) else Path(text) for text in steps]
    settings: dict[str, Any] = {"energy_method": energy_method, "gas_method": gas_method}
    settings |= {"entropy": entropy, "rule": rule, "calibration": calibration}
    settings |= {"allow": allow, "site_area": site_area}
    typed = {"temperature": temperature, "pressure": pressure, "potential": potential, "ph": ph}
    typed |= {"surface": surface, "method": method}
    typed |= {"correction": correction, "energy": energy, "sticking": sticking}
    for keyword, texts in typed.items():
        add_settings(settings, keyword, texts or ())
    with open_store(destination.store, create=False) as results:
        if compute:
            from hessflow.cli.inputs import read_slab
            from hessflow.flows.missing import missing_references

            clean = read_slab(slab) if slab else None
            plan = partial(missing_references, sources, results, clean, **settings)
            if destination.submit:
                return _submit(plan(), destination)
            # A saddle that is refined first may give the end states that are missing.
            if done := _run(plan(), results):
                _run(plan(), results, done)
        result = reaction_energies(sources, results, **settings)
    write_files(result, output, diagram or [])
    return print_reactions(result, destination.json)


def _run(flows: "list[Flow]", store: "ResultStore", done: Collection[str] = ()) -> list[str]:
    """Run the jobs whose names are not ``done``, and return their names."""
    import sys
    from contextlib import redirect_stdout

    from hessflow.cli.console import note
    from hessflow.engines.local import run

    jobs = [job for flow in flows for job in flow.jobs if job.name not in done]
    for job in jobs:
        note(f"calculating {job.name}")
        with redirect_stdout(sys.stderr):  # calculators that print must not spoil the JSON
            run(job, store)
    return [job.name for job in jobs]


def _submit(flows: "list[Flow]", to: Destination) -> None:
    from hessflow.cli.console import note, print_json
    from hessflow.cli.submission import route
    from hessflow.engines.campaign.submit import submit

    for flow in flows:
        route(flow, to.category)
    submissions = submit(flows, to.store, to.launchpad)
    if to.json:
        print_json([each._asdict() for each in submissions])
    new = sum(each.new for each in submissions)
    note(
        f"{new} submitted, {len(submissions) - new} already queued. "
        "Next: hessflow worker, then this command without --compute --submit"
    )
