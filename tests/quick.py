"""The plugin behind `make quick`: the first tests of every file, in a fixed total time.

Each file gets an equal share of the time, so the run stays as short when tests are added. A test is
skipped once its file's share is spent, or when it turns to a slow library or to another process.
"""

import sys
import time
from pathlib import Path

import pytest
from ase.calculators.calculator import Calculator

CPU_SECONDS = 40
SLOW_TO_IMPORT = {"torch", "numba", "jax", "pymatgen"}
SERVICES = {"mongod", "browser", "firefox"}


def leave_out(reason):
    pytest.skip(f"not quick: {reason}", allow_module_level=True)


def leave_out_slow_starts(event, arguments):
    if event == "import" and arguments[0] in SLOW_TO_IMPORT:
        leave_out(f"imports {arguments[0]}")
    if event == "subprocess.Popen" and Path(arguments[0]).is_relative_to(sys.prefix):
        leave_out("starts Python or a DFT code")


class Shares:
    file, deadline = None, float("inf")

    def check(self):
        if time.process_time() > self.deadline:
            leave_out("its file's time is spent")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        sys.addaudithook(leave_out_slow_starts)
        calculate = Calculator.calculate

        def checked(*arguments, **keywords):
            """Long tests are long runs of force calls, and can safely stop between two."""
            self.check()
            return calculate(*arguments, **keywords)

        Calculator.calculate = checked
        return (yield)

    def pytest_collection_finish(self, session):
        self.share = CPU_SECONDS / max(1, len({item.path for item in session.items}))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if item.path != self.file:
            self.file, self.deadline = item.path, time.process_time() + self.share
        self.check()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        if fixturedef.scope != "session":
            return (yield)
        # What serves many files counts against none.
        left, self.deadline = self.deadline - time.process_time(), float("inf")
        try:
            return (yield)
        finally:
            self.deadline = time.process_time() + left


def pytest_configure(config):
    config.pluginmanager.register(Shares())


def pytest_collection_modifyitems(config, items):
    def needs_a_service(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return SERVICES & set(item.fixturenames) or parameters.get("location") == "mongodb"

    config.hook.pytest_deselected(items=[item for item in items if needs_a_service(item)])
    items[:] = [item for item in items if not needs_a_service(item)]


def pytest_collectreport(report):
    """pytest would leave a skipped file half imported, for other files to import from."""
    if report.skipped:
        sys.modules.pop(report.nodeid.removesuffix(".py").replace("/", "."), None)
