import re

import pytest

from streameval.core.errors import UsageError
from tests.streams import settings


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"windwos": []}, "did you mean 'windows'"),
        ({"windows": ["100"]}, "neither like '10000 events' nor like '15m'"),
        ({"windows": ["0 events"]}, "empty"),
        ({"windows": ["1h", "1h"]}, "each once"),
        ({"k": [0]}, "setting k"),
        ({"k": [10**6]}, "at most 10,000"),
        ({"k": "ten"}, "k: must be a whole number (at least 1 and at most 10,000) or a list"),
        ({"windows": "1h"}, "windows: must be a list in [brackets], not '1h'"),
        ({"exclude_seen": "yes"}, "exclude_seen: must be true or false, not 'yes'"),
        ({"rating_scale": 5}, "rating_scale: must be a list of 2 numbers, not 5"),
        ({"drift": True}, "drift: must be a table, not true"),
        ({"drift": {"method": "adwn"}}, "drift.method: must be 'adwin' or 'calibrated' or 'page_hinkley'"),
        (
            {"experiments": {"a": {"alpha": 5}}},
            "experiments.a.alpha: must be a number (above 0 and at most 0.5)",
        ),
        ({"thresholds": [{"at_least": 1}]}, "thresholds: needs metric"),
        ({"metrics": ["ndgc"]}, "did you mean 'ndcg'"),
        ({"metrics": ["ndcg@10"]}, "set that with k"),
        ({"rating_scale": [5, 1]}, "lowest rating, then the highest"),
        ({"relevant_from": 8}, "no rating from 1 to 5 reaches 8"),
        ({"name": "a b"}, "prefixes topics"),
        ({"models": {"m": {"kind": "biasedmf"}}}, "did you mean 'biased_mf'"),
        ({"models": {"implicit_mf": {"factor": 3}}}, "did you mean 'models.implicit_mf.factors'"),
        ({"models": {"implicit_mf": {"factors": 0}}}, "models.implicit_mf.factors"),
        ({"models": {"popularity": {"half_life": "soon"}}}, "not a duration"),
        ({"models": {"m": {"kind": "random", "factory": "a:b"}}}, "either a kind or a factory"),
        ({"models": {"random": {"seed": list(range(500))}}}, "limit of 200"),
    ],
)
def test_a_mistake_is_named(table, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        settings(**table)


def test_the_fingerprint_follows_only_what_stored_state_depends_on():
    base = settings(models={"implicit_mf": {}}).fingerprint()
    assert settings(models={"implicit_mf": {"factors": 10}}, lateness="1m", k=10).fingerprint() == base
    assert settings(models={"implicit_mf": {"factors": 11}}).fingerprint() != base
