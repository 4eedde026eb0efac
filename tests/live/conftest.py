import pytest


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="build from nothing; takes many minutes")


@pytest.fixture
def cold(request):
    return request.config.getoption("--cold")
