import pytest

from harness.browser import chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started
