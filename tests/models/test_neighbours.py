"""The neighbour and content models, against loops that score every candidate."""

import math
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

import streameval
from streameval.core.errors import UsageError
from streameval.core.events import EventBatch
from streameval.evaluation.lane import Lane
from tests import naive
from tests.streams import answers, events, long_histories, settings, stream

SLACK = 10_000


def single(weight):
    return float(np.float32(weight))


def first(entry, entries, limit):
    entries[:] = [entry, *(other for other in entries if other != entry)][:limit]


class Textbook:
    """Cosine kNN on the sets of everyone's positives."""

    def __init__(self):
        self.items, self.users = defaultdict(set), defaultdict(set)

    def learn(self, event):
        self.items[event["user"]].add(event["item"])
        self.users[event["item"]].add(event["user"])

    def nearest(self, one, sets, order):
        shared = {other: len(sets[one] & sets[other]) for other in order if other != one}
        cosines = {o: single(n / math.sqrt(len(sets[one]) * len(sets[o]))) for o, n in shared.items() if n}
        return Counter(cosines).most_common(4)


class TextbookUsers(Textbook):
    def scores(self, user, users, items):
        nearest = self.nearest(user, self.items, reversed(users))
        return {item: sum(cosine for other, cosine in nearest if item in self.items[other]) for item in items}


class TextbookItems(Textbook):
    def scores(self, user, users, items):
        return sum(
            (Counter(dict(self.nearest(item, self.users, items))) for item in self.items[user]), Counter()
        )


class BoundedUsers:
    def __init__(self):
        self.items, self.users = defaultdict(list), defaultdict(list)

    def learn(self, event):
        first(event["item"], self.items[event["user"]], 6)
        first(event["user"], self.users[event["item"]], 3)

    def scores(self, user, users, items):
        own, cosines, scores = self.items[user][:4], Counter(), Counter()
        for other in reversed(users):
            if other != user and (shared := sum(other in self.users[item] for item in own)):
                cosines[other] = single(shared / math.sqrt(len(own) * len(self.items[other])))
        for other, cosine in cosines.most_common(2):
            scores.update(dict.fromkeys(self.items[other], cosine))
        return scores


class BoundedItems:
    def __init__(self):
        self.items, self.pairs, self.counts = defaultdict(list), defaultdict(dict), Counter()

    def learn(self, event):
        item, history = event["item"], self.items[event["user"]]
        if item not in history:
            self.counts[item] += 1
            for earlier in reversed(history):
                for row, partner in (self.pairs[item], earlier), (self.pairs[earlier], item):
                    row[partner] = row.pop(partner, 0) + 1
                    if len(row) > 7:
                        del row[next(iter(row))]
        first(item, history, 4)

    def scores(self, user, users, items):
        scores = Counter()
        for item in self.items[user][:3]:
            row = self.pairs[item]
            norms = {o: math.sqrt(self.counts[item] * self.counts[o]) + 0.5 for o in items if o in row}
            scores.update(dict(Counter({o: single(min(1, row[o] / norms[o])) for o in norms}).most_common(5)))
        return scores


class Tags:
    def __init__(self, history, rarity, profile_tags, sets_per_tag):
        self.history, self.rarity = history, rarity
        self.profile_tags, self.sets_per_tag = profile_tags, sets_per_tag
        self.items, self.tags, self.sets = defaultdict(list), defaultdict(frozenset), defaultdict(list)

    def tag(self, item, tags):
        if self.tags[item] != set(tags):
            self.tags[item] = frozenset(tags)
            self.touch(item)

    def touch(self, item):
        for tag in sorted(self.tags[item]):
            first(self.tags[item], self.sets[tag], self.sets_per_tag)

    def learn(self, event):
        first(event["item"], self.items[event["user"]], self.history)
        self.touch(event["item"])

    def scores(self, user, users, items):
        tagged = [tags for tags in self.tags.values() if tags]
        uses = Counter(tag for tags in tagged for tag in tags)
        weights = {tag: 1 + self.rarity * math.log(len(tagged) / n) for tag, n in uses.items()}
        norms = {tags: math.hypot(*map(weights.get, tags)) for tags in tagged}
        profile = Counter(dict.fromkeys(self.sets, 0))
        for tags in map(self.tags.__getitem__, self.items[user]):
            profile.update({tag: single(weights[tag] / norms[tags]) for tag in tags})
        found = {tags for tag, _ in (+profile).most_common(self.profile_tags) for tags in self.sets[tag]}
        length = math.hypot(*profile.values())
        return {
            item: single(sum(profile[tag] * weights[tag] for tag in tags) / norms[tags] / length)
            for item, tags in self.tags.items()
            if tags in found
        }


def content(*values):
    table = dict(zip(["history", "rarity", "profile_tags", "sets_per_tag"], values, strict=True))
    return {"kind": "content"} | table, lambda: Tags(**table)


EVERYTHING = {"neighbours": 4, "recent": SLACK, "history": SLACK}
TWINS = {
    "slack users": ({"kind": "user_knn", "audience": SLACK} | EVERYTHING, TextbookUsers),
    "slack items": ({"kind": "item_knn", "partners": SLACK, "shrinkage": 0} | EVERYTHING, TextbookItems),
    "slack content": content(SLACK, True, SLACK, SLACK),
    "tight users": (
        {"kind": "user_knn", "neighbours": 2, "recent": 4, "history": 6, "audience": 3},
        BoundedUsers,
    ),
    "tight items": (
        {"kind": "item_knn", "neighbours": 5, "recent": 3, "history": 4, "partners": 7, "shrinkage": 0.5},
        BoundedItems,
    ),
    "tight content": content(3, False, 2, 3),
}
KINDS = ["user_knn", "item_knn", "content"]


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(
    ("seed", "k", "exclude_seen", "idle"), [(1, 3, None, None), (2, 10, False, 2500), (3, 40, True, None)]
)
def test_scores_ranks_and_lists_equal_a_naive_loop(name, seed, k, exclude_seen, idle):
    check_against_loop(
        name, stream(seed, length=1000, users=25, items=90, item_events=0.25), k, exclude_seen, idle
    )


def test_content_ranks_exactly_for_users_with_long_histories():
    check_against_loop("tight content", long_histories(users=2, items=450, length=1600), 40, True, None)


def check_against_loop(name, frame, k, exclude_seen, idle):
    emptied = pl.col("tags").is_null() & pl.col("user").is_null() & (pl.int_range(pl.len()) % 2 == 0)
    frame = frame.with_columns(tags=pl.when(emptied).then([]).otherwise("tags"))
    table, make_twin = TWINS[name]
    options = {"k": k, "exclude_seen": exclude_seen, "item_idle": idle, "metrics": ["ndcg"]}
    steps, outcomes, lists = answers(frame, [1, 2, 70, 600], models={"m": table}, **options)
    asked = zip(steps, outcomes["m"], lists["m"], naive.requests(frame, exclude_seen, idle), strict=True)
    twin, users, items, hits = make_twin(), {}, {}, 0
    for event in frame.iter_rows(named=True):
        items[event["item"]] = None
        if event["user"] is None:
            if event["tags"] is not None and isinstance(twin, Tags):
                twin.tag(event["item"], event["tags"])
            continue
        users[event["user"]] = None
        step, outcome, top, request = next(asked)
        scored = twin.scores(event["user"], users, items)
        scores = {item: scored.get(item, 0) for item in request["candidates"]}
        assert outcome["score"] == pytest.approx(scored.get(event["item"], 0))
        assert outcome["informed"] or not outcome["score"]
        assert outcome["ranked"] == (request["positive"] and event["item"] in scores)
        if outcome["ranked"]:
            above, ties = naive.place(scores, event["item"])
            assert outcome["above"] == min(above, step["cap"])
            assert above >= step["cap"] or outcome["ties"] == ties
            hits += event["item"] in top
        assert top == sorted(filter(scores.get, scores), key=scores.get, reverse=True)[:k]
        if request["positive"]:
            twin.learn(event)
    assert hits > 5


def test_content_recommends_an_untouched_item_and_follows_its_tags():
    catalogue = [{"item": "tea", "tags": ["hot"]}, {"item": "ice", "tags": ["cold"]}]
    click = {"user": "ann", "item": "tea"}
    rows = [
        *catalogue,
        click,
        {"item": "soup", "tags": ["hot"]},
        click,
        {"item": "tea", "tags": ["cold"]},
        click,
    ]
    _, outcomes, lists = answers(events(rows), models={"content": {}}, metrics=["ndcg"])
    assert lists["content"] == [[], ["tea", "soup"], ["tea", "ice"]]
    assert outcomes["content"]["informed"].tolist() == [False, True, True]


def lane_after(frame, **table):
    lane = Lane(settings(metrics=["ndcg"], **table), 0)
    lane.feed(EventBatch(frame, last=True))
    return {name: contestant.model for name, contestant in lane.field.contestants.items()}


def test_known_items_are_those_that_a_model_can_score():
    positives = [{"user": user, "item": item} for user, item in ["ax", "ay", "bz"]]
    rows = [{"item": "w", "tags": ["t"]}, *positives, {"user": "a", "item": "v", "rating": 1}]
    models = lane_after(events(rows), models={kind: {} for kind in KINDS})
    known = {kind: np.flatnonzero(models[kind].known_items()).tolist() for kind in KINDS}
    assert known == {"user_knn": [1, 2, 3], "item_knn": [1, 2], "content": [0]}


def test_a_heavy_user_and_a_famous_item_take_memory_in_proportion():
    def memory(size):
        tags = [{"item": f"i{n}", "tags": ["all", f"t{n}"]} for n in range(size)]
        heavy = [{"user": "heavy", "item": f"i{n}"} for n in range(size)]
        famous = [{"user": f"u{n}", "item": "i0"} for n in range(size)]
        models = lane_after(events(tags + heavy + famous), models={kind: {} for kind in KINDS})
        return np.array([models[kind].memory() for kind in KINDS])

    assert (memory(8000) < 6 * memory(2000)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("history", [0, SLACK + 1])
def test_a_bound_out_of_range_is_refused(kind, history):
    with pytest.raises(UsageError, match=f"models.{kind}.history"):
        settings(models={kind: {"history": history}})


@pytest.mark.parametrize("log", ["ml-100k/u.data", "yoochoose-sample/yoochoose-clicks-100k_train_full.txt"])
def test_the_neighbour_models_clearly_beat_popularity(data_dir, log):
    report = streameval.evaluate(data_dir / log, ["popularity", "user_knn", "item_knn"], metrics=["ndcg"])
    popularity, *others = (figures["ndcg@10"] for figures in report.to_dict()["models"].values())
    assert min(others) > 1.3 * popularity
