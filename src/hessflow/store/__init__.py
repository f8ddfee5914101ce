"""Where results live: a jobflow store on MongoDB or on an embedded file."""

from hessflow.store.opening import StoreArgument, accepts_location, open_store
from hessflow.store.results import ResultStore

__all__ = ["ResultStore", "StoreArgument", "accepts_location", "open_store"]
