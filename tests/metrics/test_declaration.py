import pytest

from streameval.metrics.declaration import all_metrics, metric
from streameval.metrics.families.accuracy import Errors


def test_a_new_metric_cannot_take_the_place_of_another():
    with pytest.raises(TypeError, match=r"both accuracy and \w+ declare a metric 'mae'"):
        metric(Errors, "rating", name="mae", registry=dict(all_metrics()))(lambda errors: errors.count)
