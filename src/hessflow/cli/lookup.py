"""The command that needs no calculation."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hessflow.cli import options
from hessflow.errors import HessflowError


def lookup(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME|FILE]...",
            help="Like OCH3, SMILES in braces, or a structure. Default: the whole table.",
        ),
    ] = None,
    source: Annotated[
        str | None, Option("--from", metavar="METHOD", help="Average your own results instead.")
    ] = None,
    surface: options.Surface = None,
    adsorbate: options.Adsorbate = None,
    temperature: options.Temperature = 300.0,
    rule: options.Rule = "floor",
    store: options.Store = None,
    json: options.Json = False,
) -> None:
    """Give Gibbs corrections from mean frequencies per adsorbate."""
    from hessflow.analysis.lookup import CREDIT, look_up, lookup_table, published_table
    from hessflow.cli import tables
    from hessflow.cli.console import console, print_json
    from hessflow.cli.inputs import read_inputs, row_for
    from hessflow.store import open_store

    table, credit = published_table(), CREDIT
    if source:
        with open_store(store, create=False) as results:
            table, credit = lookup_table(results, source, surface=surface), f"means over {source}"
    elif surface:
        raise HessflowError("--surface needs --from; the published table covers all surfaces")
    inputs: list[tuple[str, Any]] = []
    for name in names or ():
        is_path = bool(set(re.sub(r"\{[^{}]*\}", "", name)) & set("./"))  # outside any SMILES
        is_file = is_path or (len(name) < 256 and Path(name.rpartition("@")[0] or name).is_file())
        inputs += read_inputs([name]) if is_file else [(name, name)]

    def looked_up(_source: str, what: Any) -> dict[str, Any]:
        row = look_up(what, table, adsorbate=adsorbate, temperature=temperature, rule=rule)
        return {"method": credit} | row

    rows = [row_for(*each, looked_up) for each in inputs or [(n, n) for n in sorted(table)]]
    found = [row for row in rows if "error" not in row]
    if json:
        print_json(rows)
    elif found:
        columns = (
            tables.plain("source"),
            tables.plain("adsorbate"),
            *tables.TERMS,
            tables.CORRECTION,
        )
        tables.print_table(found, [*columns, tables.FREQUENCIES][not names :])
        console().print(f"G = ZPE + ∫Cp dT − TS, in eV: {temperature:g} K, {rule} rule; {credit}.")
    raise Exit(int(len(found) < len(rows)))
