"""Each module fills in the values and figures of the template of its name."""

from typing import Any

Page = dict[str, Any]
