import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("DRAGOMAN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of outside test data. Tests that need it skip without it, except in CI."""
    if DATA.is_dir():
        return DATA
    if os.environ.get("DRAGOMAN_REQUIRE_TEST_DATA"):
        pytest.fail(f"the outside test data is missing from {DATA}")
    pytest.skip("no outside test data")
