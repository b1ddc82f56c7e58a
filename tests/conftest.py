import pytest

pytest.register_assert_rewrite("tests.support")

SLOW_TEST_SECONDS = 2 * 3600


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(SLOW_TEST_SECONDS))
