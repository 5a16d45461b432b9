import pytest

from tests.report import troubled
from tests.support.chromium import page  # noqa: F401


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    return troubled.run(tmp_path_factory.mktemp("troubled"))
