"""Install every dependency at its lowest allowed version, and run tests that use it.

`make floors` runs this; its arguments go to pytest.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TEST_TOOLS = ["pytest", "hypothesis", "mpmath", "sympy", "lxml", "playwright", "cantera"]
QUIET = ["-o", "filterwarnings=", "--disable-warnings"]  # old versions use what is now deprecated

# The other extras' packages raise some floors, so these are first tried without them.
ENVIRONMENTS = {"base": ["dashboard", "saddle"], "extras": ["sevennet", "fairchem", "vasp"]}

USED_BY = {
    "base": {
        "analysis/kinetics/test_export.py": "ruamel-yaml",
        "analysis/reactions/test_experiment.py": "chemicals rdkit",
        "analysis/figures/test_diagram.py": "matplotlib pandas",
        "analysis/test_export.py": "orjson",
        "physics/test_isotope_names.py": "periodictable",
        "analysis/test_typesetting.py": "tabulate",
        "cli/test_arguments.py": "typer",
        "cli/test_first_use.py": "lazy-loader rich",
        "dashboard/test_numbers.py": "flask plotly",
        "dashboard/test_serving.py": "waitress",
        "jobs/test_adsorb.py": "ase greenlet scipy",
        "engines/test_broken_nodes.py": "psutil",
        "engines/test_submit.py": "jobflow monty",
        "engines/test_failures.py": "fireworks",
        "methods/saddle/test_inputs.py": "sella",
        "methods/test_together.py": "threadpoolctl",
        "physics/kinetics/test_steady_state.py": "numpy scipy",
        "store/test_embedded.py": "maggma mongomock-ng pydash",
        "store/test_results.py": "dnspython pydantic pymongo tenacity",
        "structures/test_placement.py": "rdkit",
        "structures/test_sites.py": "spglib",
        "structures/test_rearrangement.py": "networkx",
    },
    "extras": {
        "potentials/test_sevennet.py::test_a_short_step_gives_the_exact_derivative": (
            "sevenn numba numpy filelock"
        ),
        "potentials/test_fairchem.py::test_frequencies_match_ase_vibrations": "fairchem-core",
        "jobs/vasp/test_makers.py::test_the_command": "atomate2 emmet-core pymatgen",
        "structures/test_placement.py": "rdkit",  # older ones were built for NumPy 1 alone
    },
}


def floors(requirements):
    """Each package's name and lowest version. One without a floor is an error."""
    found = [re.match(r"([\w.-]+)>=([\d.]+)", each) or each for each in requirements]
    if lacking := [each for each in found if isinstance(each, str)]:
        sys.exit(f"no floor: {lacking}")
    return {each[1].replace(".", "-"): each[2] for each in found}


def install(python, extras):
    """Returns the installed version of each package."""
    subprocess.check_call(
        [BIN / "uv", "venv", "-q", "--clear", "-p", sys.executable, python.parents[1]]
    )
    if "sevennet" in extras:  # as in the Makefile
        torch = ["install", "--quiet", "--no-compile", "--no-deps", "torch==2.13.0"]
        subprocess.check_call([BIN / "pip", "--python", python, *torch])
    lowest = ["--resolution", "lowest-direct", "--editable", f"{ROOT}[{','.join(extras)}]"]
    subprocess.check_call([BIN / "uv", "pip", "install", "-q", "-p", python, *lowest])
    subprocess.check_call([BIN / "uv", "pip", "install", "-q", "-p", python, *TEST_TOOLS])
    listed = subprocess.check_output(
        [BIN / "uv", "pip", "list", "-q", "-p", python, "--format=json"]
    )
    return {each["name"].replace(".", "-"): each["version"] for each in json.loads(listed)}


def check(name, extras):
    python = ROOT / ".venv" / f"floors-{name}" / "bin" / "python"
    requirements = [each for extra in extras for each in PROJECT["optional-dependencies"][extra]]
    wanted = floors(requirements + PROJECT["dependencies"] * (name == "base"))
    if untested := set(wanted) - {
        each for names in USED_BY[name].values() for each in names.split()
    }:
        sys.exit(f"name a test that uses each of {sorted(untested)} in USED_BY")
    installed = install(python, extras)
    if higher := {
        package: installed[package]
        for package, floor in wanted.items()
        if not f"{installed[package]}.".startswith(f"{floor}.")
    }:
        sys.exit(f"these cannot be installed at their floors, only from {higher}")
    tests = [f"tests/{each}" for each in USED_BY[name]]
    return subprocess.call([python, "-m", "pytest", "-q", *QUIET, *tests, *sys.argv[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(max(check(name, extras) for name, extras in ENVIRONMENTS.items()))
