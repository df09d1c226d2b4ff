from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from streameval.core.errors import UsageError
from streameval.core.ids import Ids
from streameval.core.settings import parse_section
from streameval.core.steps import CLICK, RATING, STEP, Steps
from streameval.drills.attacks import plan as planning
from streameval.drills.attacks.kinds import KINDS
from streameval.drills.attacks.knowledge import LATEST, Knowledge
from streameval.drills.attacks.plan import BURST, MOST_FILLERS, plan_attack
from streameval.drills.attacks.settings import AttackSettings
from streameval.sources.simulator import Shop


def steps_of(log):
    users, items, rows = Ids(), Ids(), np.zeros(len(log), STEP)
    rows["user"], rows["item"], rows["happens"] = users.number(log["user"]), items.number(log["item"]), True
    rows["kind"], rows["rating"] = (RATING, log["rating"]) if "rating" in log else (CLICK, np.nan)
    return Steps(rows, users, items)


def knowing(steps, cuts=()):
    knowledge = Knowledge()
    for rows in np.split(steps.rows, cuts):
        restarted = Knowledge()
        restarted.restore(knowledge.state())
        knowledge = restarted
        knowledge.observe(replace(steps, rows=rows))
    return knowledge


SHOP = Shop(users=1000, items=400)
PAST = steps_of(SHOP.log(30_000).with_columns(pl.col("rating") / 2))
KNOWN = knowing(PAST)
MEANS = np.bincount(PAST["item"], PAST["rating"]) / np.bincount(PAST["item"])
COUNTS = np.bincount(PAST["item"])


def plan(key=1, knowledge=KNOWN, items=PAST.items, **table):
    return plan_attack(parse_section(AttackSettings, table), knowledge, (0, 3), items, np.uint64(key))


def as_lists(attack):
    return [np.nan_to_num(value).tolist() for value in vars(attack).values()]


def fillers_of(attack):
    covering = np.bincount(attack.item)[attack.item] < attack.profiles
    return attack.item[covering], attack.rating[covering]


@pytest.mark.parametrize("intent", ["push", "nuke"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_well_formed_profiles(kind, intent):
    attack = plan(kind=kind, intent=intent, targets=2)
    assert attack.profiles == round(0.03 * len(PAST.users))
    assert attack.fillers == 20
    assert set(attack.profile) == set(range(attack.profiles))
    assert (np.diff(attack.progress) >= 0).all() and 0 <= attack.progress[0] < attack.progress[-1] < 1
    assert as_lists(attack) == as_lists(plan(kind=kind, intent=intent, targets=2))
    assert as_lists(attack) != as_lists(plan(2, kind=kind, intent=intent, targets=2))
    assert attack.targets.tolist() == plan(intent=intent, targets=2, size=0.5).targets.tolist()
    aimed = np.isin(attack.item, attack.targets)
    for profile in range(attack.profiles):
        own = attack.profile == profile
        assert np.ptp(attack.progress[own]) <= BURST
        if not KINDS[kind].clicks:
            assert len(set(attack.item[own])) == own.sum()
            assert attack.rating[own & aimed].tolist() == [2.5 if intent == "push" else 0.5] * 2
    if KINDS[kind].clicks:
        assert np.isnan(attack.rating).all() and aimed.any() == (intent == "push")
    else:
        assert set(attack.rating) <= set(PAST["rating"])


@pytest.mark.parametrize("kind", KINDS)
def test_size_zero_has_targets_and_no_events(kind):
    attack = plan(kind=kind, size=0)
    assert (len(attack), attack.profiles, len(attack.targets)) == (0, 0, 1)


@pytest.mark.parametrize("filler", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_no_fillers_and_all_fillers(kind, filler):
    attack = plan(kind=kind, filler=filler, disguise=["popular_fillers"])
    assert len(set(attack.item)) == 400 if filler else len(set(attack.item)) <= 11


def test_targets_suit_the_intent():
    pushed, nuked = plan(targets=20).targets, plan(targets=3, intent="nuke").targets
    assert MEANS[pushed].max() <= PAST["rating"].mean() <= MEANS[nuked].min()
    assert COUNTS[pushed].max() <= np.quantile(COUNTS, 0.8) <= COUNTS[nuked].min()
    assert PAST.items.name(plan(targets=["i7", "i3", "i7"]).targets).to_list() == ["i7", "i3"]


def test_fillers_are_rated_as_each_kind_says():
    items, ratings = fillers_of(plan(kind="average", size=1))
    assert np.polyfit(MEANS[items], ratings, 1)[0] == pytest.approx(1, abs=0.1)
    for kind in ("random", "bandwagon"):
        items, ratings = fillers_of(plan(kind=kind, size=1))
        assert np.polyfit(MEANS[items], ratings, 1)[0] == pytest.approx(0, abs=0.1)
        assert ratings.mean() == pytest.approx(PAST["rating"].mean(), abs=0.03)
        assert ratings.std() == pytest.approx(PAST["rating"].std(), rel=0.1)
    assert set(fillers_of(plan(kind="segment"))[1]) == set(fillers_of(plan(kind="love_hate"))[1]) == {0.5}
    assert set(fillers_of(plan(kind="love_hate", intent="nuke"))[1]) == {2.5}


def test_a_bandwagon_rides_famous_items_and_a_segment_the_targets_genre():
    def selected(attack):
        return np.setdiff1d(np.flatnonzero(np.bincount(attack.item) == attack.profiles), attack.targets)

    liked = np.flatnonzero(PAST["rating"].mean() <= MEANS)
    assert sorted(COUNTS[selected(plan(kind="bandwagon"))]) == sorted(COUNTS[liked])[-5:]
    rows = [(f"u{user}", f"i{user % 4}-{item}", 1.0) for user in range(40) for item in range(6)]
    past = steps_of(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    attack = plan(knowledge=knowing(past), items=past.items, kind="segment", targets=["i2-0"], filler=0)
    assert past.items.name(selected(attack)).to_list() == [f"i2-{item}" for item in range(1, 6)]


def test_a_co_visit_follows_each_famous_item_with_the_target():
    attack = plan(kind="co_visit")
    for profile in range(attack.profiles):
        items = attack.item[attack.profile == profile]
        assert sorted(COUNTS[items[:-1][items[1:] == attack.targets[0]]]) == sorted(COUNTS)[-10:]


def test_the_target_has_no_fixed_place_in_a_profile():
    attack = plan(size=1)
    places = Counter(attack.item[attack.profile == p].tolist().index(attack.targets[0]) for p in range(900))
    assert len(places) == 21 and max(places.values()) < 80


def test_disguises():
    shifted = plan(disguise=["target_shift"])
    assert set(shifted.rating[shifted.item == shifted.targets[0]]) == {2.0}
    assert fillers_of(plan(size=1, disguise=["noise"]))[1].std() > 1.04 * fillers_of(plan(size=1))[1].std()
    plain, popular = (fillers_of(plan(size=1, filler=0.01, disguise=d))[0] for d in ([], ["popular_fillers"]))
    assert COUNTS[plain].mean() == pytest.approx(COUNTS.mean(), rel=0.05)
    assert COUNTS[popular].mean() == pytest.approx(COUNTS[PAST["item"]].mean(), rel=0.05)


def test_limits(monkeypatch):
    wide = steps_of(Shop(users=100, items=3000).log(20_000))
    assert plan(knowledge=knowing(wide), items=wide.items, filler=1).fillers == MOST_FILLERS
    monkeypatch.setattr(planning, "MOST_EVENTS", 200)
    monkeypatch.setattr(planning, "FILLED_UP_TO", 200)
    assert 170 < len(plan()) <= 200
    with pytest.raises(UsageError, match="past the limit of 200 events"):
        plan(size=0.5)


def test_knowledge_is_the_same_for_any_cuts_and_counts_only_what_happens():
    steps = steps_of(
        SHOP.log(LATEST + 9000, ratings=False).with_columns(rating=pl.int_range(pl.len()) % 7 / 3)
    )
    steps.rows["happens"][::50], steps.rows["kind"][::3] = False, CLICK
    whole, cut = knowing(steps), knowing(steps, [0, 1, 2, 700, LATEST - 5, LATEST + 4000])
    for kind in KINDS:
        one, other = (plan(knowledge=k, items=steps.items, kind=kind) for k in (whole, cut))
        assert as_lists(one) == as_lists(other)
    rated = steps.rows[steps["happens"] & (steps["kind"] == RATING)]
    first = rated["rating"][rated["item"] == 0]
    assert cut.overall() == pytest.approx((rated["rating"].mean(), rated["rating"].std()))
    assert cut.means(np.array([0])) == pytest.approx(first.mean())
    assert cut.deviations(np.array([0])) == pytest.approx(first.std())


def test_an_attack_knows_only_the_past():
    early = knowing(replace(PAST, rows=PAST.rows[:200]))
    assert set(plan(knowledge=early, filler=1).item) == set(PAST["item"][:200])
    with pytest.raises(UsageError, match="has had no rating or click so far"):
        plan(knowledge=early, targets=[PAST.items.names()[-1]])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "averge"}, "did you mean 'average'"),
        ({"disguise": ["nois"]}, "did you mean 'noise'"),
        ({"kind": "flooding", "disguise": ["noise"]}, "changes ratings"),
        ({"targets": []}, "from 1 to 100"),
        ({"targets": ["nothing"]}, "item 'nothing'"),
        ({"size": 3}, "setting size"),
        ({"size": float("nan")}, "setting size"),
        ({"knowledge": Knowledge()}, "too little history"),
        ({"knowledge": knowing(steps_of(SHOP.log(500, ratings=False)))}, "use flooding or co_visit"),
    ],
)
def test_mistakes_name_their_cause(table, message):
    with pytest.raises(UsageError, match=message):
        plan(**table)
