"""Commands that change a store without calculating."""

from typing import Annotated

from typer import Argument, Option

from hessflow.cli import options
from hessflow.cli.groups import Filters
from hessflow.errors import SettingsError


def remove(
    *,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Of anything that is stored.")
    ] = None,
    only: Filters,
    method: options.Method = None,
    yes: Annotated[bool, Option("--yes", help="Really delete all that the filters match.")] = False,
    store: options.Store = None,
) -> None:
    """Delete results, such as an import with a wrong step."""
    from hessflow.cli.console import note
    from hessflow.schemas.document import ID_LENGTH, Document, values_by_name
    from hessflow.store import open_store

    if bool(ids) == bool(filters := only.given(method=method)):
        raise SettingsError("give either ids or filters")
    if short := [id for id in ids or () if len(id.strip()) < ID_LENGTH]:
        raise SettingsError(
            f"to delete {short[0]!r}, type at least {ID_LENGTH} characters of its id"
        )
    with open_store(store, create=False) as results:
        documents = map(results.get, ids) if ids else results.find(Document, **filters)
        found = {each.id: values_by_name(each.label_pairs) for each in documents}  # all or none
        # A result that was reused under another value of a label still belongs to that one.
        asked = filters.get("labels", {})
        shared = {
            id: pairs
            for id, values in found.items()
            if (pairs := [f"{name}={asked[name]}" for name in asked if len(values[name]) > 1])
        }
        doomed = [id for id in found if id not in shared]
        kept = f"; {len(shared)} with another value of that label too only lose this one"
        if filters and found and not yes:
            raise SettingsError(
                f"{len(doomed)} results match; add --yes to delete them for good"
                + (kept if shared else "")
            )
        results.remove(doomed)
        for id, pairs in shared.items():
            results.remove_labels(id, pairs)
    note(f"{len(doomed)} removed from {results.name}{kept if shared else ''}")


def copy(
    source: Annotated[str, Argument(metavar="FROM", help="A mongodb:// URI or a file.")],
    destination: Annotated[
        str | None, Argument(metavar="[TO]", help="Default: the store that other commands use.")
    ] = None,
    store: options.Store = None,
) -> None:
    """Copy all results to another store. Those already there are kept."""
    from rich.progress import track

    from hessflow.cli.console import console, note
    from hessflow.schemas.document import Stored
    from hessflow.store import open_store

    if destination and store:
        raise SettingsError("give the store to copy to once: as TO, or as --store")
    stream = console(stderr=True)
    with open_store(source, create=False) as origin:
        if not (total := origin.count()):
            raise SettingsError(f"there are no results in {origin.name} to copy; check the name")
        with open_store(destination or store) as target:
            if target.name == origin.name:
                raise SettingsError(f"cannot copy {origin.name} to itself; name another store")
            documents = track(
                origin.find(Stored),
                "Copying",
                total,
                console=stream,
                disable=not stream.is_terminal,
            )
            new, known = target.save_copies(documents)
    note(f"{new} copied, {known} already in {target.name}")
