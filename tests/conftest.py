import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

from xplainfi import set_seed, xplain_opt

matplotlib.use("Agg")
pytest.register_assert_rewrite("tests.support")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    import lightgbm  # noqa: F401  (loads its thread pool, so that the limit reaches it)
    import sklearn.ensemble  # noqa: F401
    import xgboost  # noqa: F401

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def clean_state():
    set_seed(0)
    yield
    xplain_opt(**dict.fromkeys(xplain_opt()))
    pyplot.close("all")
