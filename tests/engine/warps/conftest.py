import pytest

from warploom.engine.functional import hot_code


@pytest.fixture(autouse=True, params=["single", "fused"])
def tier(request, monkeypatch):
    """Each test runs with one handler an instruction, and again with every run of instructions fused."""
    if request.param == "fused":
        monkeypatch.setattr(hot_code, "WARM_INSTRUCTIONS", 0)
        monkeypatch.setattr(hot_code, "HOT_INSTRUCTIONS_PER_STEP", 0)
