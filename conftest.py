"""Settings for the tests and for the examples in docstrings."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fuzzyfrac as ff

matplotlib.use("Agg")
# No deadline: the first example of a test may compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _names_and_figures(doctest_namespace):
    doctest_namespace.update(ff=ff, np=np)
    yield
    plt.close("all")
