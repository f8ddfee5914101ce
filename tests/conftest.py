import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("HESSFLOW_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """Real DFT outputs, whose licences keep them out of this repository."""
    if not DATA.is_dir():
        pytest.skip(f"no reference data at {DATA}; set HESSFLOW_TEST_DATA")
    return DATA
