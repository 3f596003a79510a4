"""Shared settings. `pytest --hypothesis-profile=long` searches longer, from a fresh seed."""

import pytest
from hypothesis import HealthCheck, settings

import real_data

untimed = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("quick", untimed, max_examples=25, derandomize=True, database=None)
settings.register_profile("long", untimed, max_examples=1000, print_blob=True)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def datasets():
    """`datasets(name)` gives a real data set as (frame, target), or skips the test."""

    def read(name):
        try:
            return real_data.read(name)
        except real_data.MissingDataError as error:
            pytest.skip(str(error))

    return read
