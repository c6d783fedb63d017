import pytest

import uvl


@pytest.fixture
def live(folder):
    with uvl.load(folder).show(author="ann") as page:
        yield page
