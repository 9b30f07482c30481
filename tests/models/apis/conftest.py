import pytest

from tests.models.apis.wire import KEY, MAKERS


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)


@pytest.fixture(params=MAKERS)
def api(request):
    return request.param
