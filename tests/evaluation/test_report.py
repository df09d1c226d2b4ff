import pickle

import pytest

import streameval
from streameval.metrics.declaration import all_metrics
from streameval.production.settings import ProductionSettings
from tests.streams import stream


def test_a_report_can_come_back_from_another_process():
    report = streameval.evaluate(stream(1, 500), ["baseline"])
    assert pickle.loads(pickle.dumps(report)).to_json() == report.to_json()


@pytest.mark.parametrize("metrics", [all_metrics().values(), ProductionSettings().list_metrics()])
def test_every_metric_can_be_pickled(metrics):
    names = [(metric.name, metric.family) for metric in metrics]
    assert (
        [(metric.name, metric.family) for metric in pickle.loads(pickle.dumps(list(metrics)))] == names != []
    )
