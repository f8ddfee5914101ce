"""A read-only web view of a store. Each page is plain HTML that its URL describes in full."""

from importlib.util import find_spec

from hessflow.errors import missing_extra

if not all(map(find_spec, ("flask", "plotly", "waitress"))):
    raise missing_extra("the dashboard", "dashboard")
