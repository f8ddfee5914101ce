"""Run by the first release, as ``python -m tests.analysis.released_rows``, this wrote FILE.

It holds what that release printed for results of each type in tests/store/released.db.
"""

import gzip
import json
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

FILE = Path(__file__).with_suffix(".json.gz")
STORE = Path(__file__).parents[1] / "store" / "released.db"
MINIMUM_MAP_AND_SADDLES, GAS = "e7808defbb 2f3b2dcaaf bd32681292 405ae1e3f6", "0e010bf556"
COMMANDS = [
    "list --formula Pt8",
    f"gibbs {MINIMUM_MAP_AND_SADDLES} {GAS} -T 700 --pressure 0.01 --rule quasi-rrho --area 20",
    f"gibbs {MINIMUM_MAP_AND_SADDLES} {GAS} --isotope 18O --isotope 13C --rule paper",
    f"gibbs {MINIMUM_MAP_AND_SADDLES} {GAS} --rule hindered --barrier 0.1 --site-area 6.6",
    "gibbs --method emt --label study=more --calibration 4f31c4fb94 -T 500",
    "gibbs --label study=more --rule quasi-rrho -T 150",
]

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        store = shutil.copy(STORE, folder)
        rows = {
            command: json.loads(
                subprocess.check_output(["hessflow", *command.split(), "--json", "--store", store])
            )
            for command in COMMANDS
        }
    FILE.write_bytes(gzip.compress(json.dumps(rows).encode(), mtime=0))
