import pytest

from streameval.models.kinds import mean
from streameval.models.settings import built_in


def test_a_copied_model_cannot_take_the_place_of_its_original(monkeypatch):
    class Copy(mean.Mean):
        kind = "mean"

    monkeypatch.setattr(mean, "Copy", Copy, raising=False)
    with pytest.raises(TypeError, match="have the kind 'mean'"):
        built_in.__wrapped__()
