"""A/B tests, interleaving, studies and off-policy estimates, from events to verdicts."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import streameval
from streameval.core.errors import UsageError
from streameval.experiments import team_draft
from streameval.export.page import render_page
from tests.production.lists import frame_of
from tests.streams import report_of, same, settings

LITTLE = {"models": {"popularity": {}}, "metrics": ["served"]}


def trial(rates, users=1200, field="arm", seed=1):
    """Users take the arms in turn. Returns the rows, and each arm's clicks and lists by user."""
    random, rows, counts = np.random.default_rng(seed), [], {}
    for user in range(users):
        arm, rate = rates[user % len(rates)]
        clicks = random.random(random.geometric(0.4)) < rate * random.uniform(0.5, 1.5)
        counts.setdefault(arm, []).append((clicks.sum(), len(clicks)))
        for click in clicks:
            rows += [
                {"user": str(user), "items": ["a"], field: arm},
                *[{"user": str(user), "item": "a"}] * int(click),
            ]
    return rows, {arm: np.array(pairs).T for arm, pairs in counts.items()}


def judged(rows, **table):
    return report_of(frame_of(rows), **LITTLE, **table).to_dict()


def test_the_user_is_the_unit_of_an_ab_test():
    rows, counts = trial([("control", 0.3), ("good", 0.5), ("bad", 0.15)])
    arms = judged(rows)["experiments"]["experiment"]["arms"]
    assert {arm: each.get("verdict") for arm, each in arms.items()} == {
        "control": None,
        "good": "better",
        "bad": "worse",
    }
    random = np.random.default_rng(1)
    resampled = {}
    for arm, (clicks, lists) in counts.items():
        assert arms[arm]["metrics"]["list_click_rate"]["value"] == same(clicks.sum() / lists.sum())
        assert arms[arm]["metrics"]["clicks_per_user"]["value"] == same(clicks.mean())
        draws = random.integers(400, size=(4000, 400))
        resampled[arm] = clicks[draws].sum(axis=1) / lists[draws].sum(axis=1)
    error = arms["good"]["metrics"]["list_click_rate"]["standard_error"]
    assert error == pytest.approx(np.std(resampled["good"] / resampled["control"]), rel=0.05)


def test_an_uneven_split_voids_the_test_unless_it_was_planned():
    rows, _ = trial([("old", 0.3), ("old", 0.3), ("new", 0.5)], field="model")

    def outcome(arms):
        return judged(rows, experiments={"e": {"arms": arms}})["experiments"]["e"]["arms"]["new"]["outcome"]

    assert "experiments" not in judged(rows)
    assert (outcome(["old", "new"]), outcome({"old": 2, "new": 1})) == ("invalid", "better")


def test_arms_that_are_dealt_by_request_void_the_test():
    rows = [
        {"user": str(user), "items": ["a"], "arm": "ab"[(user + turn) % 2]}
        for user in range(10)
        for turn in (0, 1)
    ]
    verdict = judged(rows)["experiments"]["experiment"]["arms"]["b"]["verdict"]
    assert verdict == "invalid: 10 users were served more than one arm"


@pytest.mark.parametrize(
    ("worse", "outcomes"), [(range(10, 0, -1), {"better"}), (None, {"undecided", "no_difference"})]
)
def test_interleaving_finds_the_better_ranking_and_is_not_fooled_by_position(worse, outcomes):
    random, rows, leads = np.random.default_rng(1), [], []
    for request in range(1000):
        items, teams = team_draft({"new": range(10), "old": worse or range(10, 20)}, 5, request)
        clicked = [
            at for at, item in enumerate(items) if random.random() < (0.6 - 0.05 * (item % 10)) / (1 + at)
        ]
        rows.append({"user": str(request % 300), "items": list(map(str, items)), "teams": teams})
        rows += [{"user": str(request % 300), "item": str(items[at])} for at in clicked]
        leads.append(sum(1 if teams[at] == "new" else -1 for at in clicked))
    (duel,) = judged(rows)["interleaving"]
    assert (duel["team"], duel["wins"], duel["losses"]) == (
        "new",
        sum(np.array(leads) > 0),
        sum(np.array(leads) < 0),
    )
    assert duel["outcome"] in outcomes


@pytest.mark.parametrize("design", ["between", "within"])
def test_a_study_agrees_with_scipy_and_leaves_out_its_pilot(tmp_path, design):
    random = np.random.default_rng(1)
    control = random.normal(60, 8, 30)
    new = control - random.normal(12, 3, 30)
    others = 0 if design == "within" else 100
    rows = [(0, "tester", "new", 1e4)] + [
        (100, user + others, "new", value) for user, value in enumerate(new)
    ]
    rows += [(101, user, "control", value + off) for user, value in enumerate(control) for off in (-1, 1)]
    lines = [f"{1_700_000_000 + time},{user},{arm},seconds,{value}" for time, user, arm, value in rows]
    (tmp_path / "study.csv").write_text("\n".join(["timestamp,user,arm,name,value", *lines]))
    report = streameval.evaluate(
        tmp_path / "study.csv", experiments={"experiment": {"pilot": "1m"}}, **LITTLE
    )
    study = report.to_dict()["studies"]["experiment"]["seconds"]
    test = (
        stats.ttest_rel(new, control)
        if design == "within"
        else stats.ttest_ind(new, control, equal_var=False)
    )
    assert study["arms"]["new"]["single_look_interval"] == same(list(test.confidence_interval()))
    assert (study["design"], study["arms"]["new"]["verdict"]) == (design, "lower")
    assert "seconds, new against control: lower." in render_page(report)


def logged(count, seed=1):
    """The log mostly shows item a. Item b is clicked twice as often."""
    random = np.random.default_rng(seed)
    is_b = random.random(count) < 0.2
    clicks = random.random(count) < np.where(is_b, 0.4, 0.2)
    return pl.DataFrame(
        {"item": np.where(is_b, "b", "a"), "click": clicks, "propensity": np.where(is_b, 0.2, 0.8)}
    )


POLICIES = {
    "even": {"uniform_over": 2},
    "b": {"probabilities": {"b": [1]}},
    "c": {"probabilities": {"c": [0.9], "a": [0.1]}},
}


def test_off_policy_estimates_find_the_true_rate_or_refuse():
    found = streameval.evaluate(logged(8000), policies=POLICIES, **LITTLE).to_dict()["off_policy"][
        "production"
    ]
    for policy, truth in (("even", 0.3), ("b", 0.4)):
        assert all(
            found[policy][f"{e}_interval"][0] < truth < found[policy][f"{e}_interval"][1]
            for e in ("ips", "snips")
        )
        assert found[policy]["verdict"] == "better"
    assert found["b"]["effective_sample"] == same(logged(8000)["item"].eq("b").sum())
    assert "does not cover" in found["c"]["verdict"]
    few = streameval.evaluate(logged(200), policies=POLICIES, **LITTLE).to_dict()["off_policy"]["production"]
    assert few["b"]["verdict"].startswith("cannot judge: the effective sample is")


def test_the_logging_policy_itself_makes_no_difference():
    log = logged(2000).with_columns(propensity=0.5)
    found = streameval.evaluate(log, policies=POLICIES, **LITTLE).served.off_policy["production"]["even"]
    assert (found["difference"], found["outcome"]) == (0, "undecided")


def test_a_list_may_carry_the_other_policys_chances():
    shown = {
        "user": "u",
        "items": ["a", "b"],
        "propensities": [0.5, 0.25],
        "target_propensities": [0.25, 0.5],
    }
    found = judged([shown, {"user": "u", "item": "b"}])["off_policy"]["production"]["target"]
    assert (found["ips"], found["snips"]) == same((2 / 2, 2 / 2.5))


@pytest.mark.parametrize("name", ["bts/all/all.csv", "bts/men/men.csv"])
def test_the_estimators_on_open_bandit_are_their_definitions(data_dir, name):
    log = pl.read_csv(data_dir / "open-bandit" / name)
    items = log["item_id"].n_unique()
    weights = 1 / items / log["propensity_score"]
    report = streameval.evaluate(
        data_dir / "open-bandit" / name, policies={"p": {"uniform_over": items}}, **LITTLE
    )
    found = report.to_dict()["off_policy"]["production"]["p"]
    rewards = weights * log["click"]
    assert (found["ips"], found["snips"]) == same((rewards.mean(), rewards.sum() / weights.sum()))


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"click_horizon": "2d"}, "purchase_horizon"),
        ({"experiments": {"e": {"arms": ["a", "b"], "control": "c"}}}, "control arm"),
        ({"experiments": {"e": {"metrc": "x"}}}, "experiments.e.metric"),
        ({"policies": {"p": {}}}, "either"),
        ({"policies": {"p": {"probabilities": {"a": [0.6], "b": [0.6]}}}}, "more than 1"),
    ],
)
def test_bad_settings_are_refused(table, complaint):
    with pytest.raises(UsageError, match=complaint):
        settings(**table)
