"""Programs and data that some tests need, and that this repository does not hold."""

import os

import pytest


def missing(what):
    """Skip the test, or under CI fail it, so that a green run there has checked everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {what}")
