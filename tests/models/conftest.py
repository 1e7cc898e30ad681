import pytest
from models.toy import toy_runs

import gemmviz as gv


@pytest.fixture(scope="session")
def models():
    runs = toy_runs()
    return {kind: gv.fit(runs, kind) for kind in ("physics", "forest", "linear")}


@pytest.fixture
def model(models):
    return models["physics"]


@pytest.fixture(params=["physics", "forest", "linear"])
def any_model(request, models):
    return models[request.param]
