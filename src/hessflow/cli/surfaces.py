"""The command that lists surfaces, and ranks the adsorbates on one."""

from typing import Annotated

from typer import Argument, Option

from hessflow import defaults
from hessflow.cli import options
from hessflow.cli.console import console, note, print_json
from hessflow.physics.mode_rules import ModeRule


def surfaces(
    surface: Annotated[
        str | None, Argument(help="A surface's name or formula, or the id of a result on it.")
    ] = None,
    *,
    temperature: options.Temperature = defaults.TEMPERATURE,
    rule: options.Rule = ModeRule.FLOOR,
    reference_gases: Annotated[
        str | None, Option(metavar="GAS,...", help="Count from these gases first, like NH3,H2.")
    ] = None,
    flagged: Annotated[bool, Option("--flagged", help="Rank flagged results too.")] = False,
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """List the stored surfaces, or rank the adsorbates on one by free energy."""
    from hessflow.analysis import columns
    from hessflow.analysis.adsorbates import list_surfaces, rank_adsorbates
    from hessflow.analysis.export import records
    from hessflow.cli.tables import print_table
    from hessflow.store import open_store

    with open_store(store, create=False) as results:
        if surface is None:
            table, shown, notes = list_surfaces(results), columns.SURFACES, list[str]()
        else:
            found = rank_adsorbates(
                results,
                surface,
                temperature=temperature,
                rule=rule,
                reference_gases=reference_gases or (),
                flagged=flagged,
            )
            table, shown = found.table, columns.RANKING
            notes = [f"{found.caption}; gases at 1 bar.", *found.notes]
            notes += [
                f"{other.first.short_id} is on another surface with these atoms."
                for other in found.lookalikes
            ]
    if json:
        print_json(records(table))
    elif table.empty:
        notes.append("There are no adsorbates; `hessflow adsorb` and `hessflow vib` add some.")
    else:
        print_table(records(table), shown)
    for line in notes:
        (note if json else console().print)(line)
