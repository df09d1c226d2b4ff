"""The definitions as plain loops, sharing no code with the engine."""

from collections import Counter, defaultdict

import numpy as np

from streameval import rankers


def requests(frame, exclude_seen=None, idle=None):
    """Each rating or click, with its `candidates` in order of first appearance."""
    latest, withdrawn = {}, set()
    rated, touched = defaultdict(set), defaultdict(set)
    for event in frame.iter_rows(named=True):
        user, item = event["user"], event["item"]
        if user is not None:
            is_rating = event["rating"] is not None
            hidden = (
                touched[user] if exclude_seen else rated[user] if exclude_seen is None and is_rating else ()
            )
            active = (i for i, time in latest.items() if idle is None or event["time"] - time <= idle * 1e6)
            candidates = [i for i in active if i not in withdrawn and i not in hidden]
            positive = not is_rating or event["rating"] >= 4
            yield event | {"candidates": candidates, "positive": positive, "repeat": item in touched[user]}
            touched[user].add(item)
            if is_rating:
                rated[user].add(item)
        elif event["available"] is not None:
            (withdrawn.discard if event["available"] else withdrawn.add)(item)
        latest[item] = event["time"]


def place(scores, item):
    """How many score above `item`, and how many others score the same."""
    return sum(s > scores[item] for s in scores.values()), sum(s == scores[item] for s in scores.values()) - 1


class Popularity:
    def __init__(self, half_life=None):
        self.half_life, self.times = half_life, defaultdict(list)

    def scores(self, request):
        if self.half_life is None:
            return {item: len(self.times[item]) for item in request["candidates"]}
        ages = {item: (request["time"] - np.array(self.times[item])) / 1e6 for item in request["candidates"]}
        return {item: (0.5 ** (age / self.half_life)).sum() for item, age in ages.items()}

    def learn(self, request):
        if request["positive"]:
            self.times[request["item"]].append(request["time"])


class Transitions:
    def __init__(self):
        self.latest, self.followers = {}, defaultdict(Counter)

    def scores(self, request):
        return {
            item: self.followers[self.latest.get(request["user"])][item] for item in request["candidates"]
        }

    def learn(self, request):
        if request["positive"]:
            if request["user"] in self.latest:
                self.followers[self.latest[request["user"]]][request["item"]] += 1
            self.latest[request["user"]] = request["item"]


class RecentlyViewed:
    def __init__(self, length):
        self.length, self.recent = length, defaultdict(list)

    def scores(self, request):
        recent = self.recent[request["user"]]
        return {item: recent.index(item) + 1 if item in recent else 0 for item in request["candidates"]}

    def learn(self, request):
        if request["positive"]:
            others = [item for item in self.recent[request["user"]] if item != request["item"]]
            self.recent[request["user"]] = [*others, request["item"]][-self.length :]


def fused_products(user, items):
    sums = np.zeros(len(items), np.float32)
    for factor, weight in enumerate(user.astype(np.float64)):
        sums = (weight * items[:, factor] + sums).astype(np.float32)  # A fused multiply-add.
    return sums


class InnerProducts:
    """Ranks by NumPy from the vectors of a model that learns one event at a time and has no index."""

    def __init__(self, **settings):
        self.ranker = rankers.ImplicitMF(**settings)
        self.ranker.predict_one("", "")

    def scores(self, request):
        model = self.ranker._model
        user = model.users[self.ranker._users.of(request["user"])]
        items = model.items[[self.ranker._items.of(item) for item in request["candidates"]]]
        return dict(zip(request["candidates"], fused_products(user, items).tolist(), strict=True))

    def learn(self, request):
        self.ranker.learn_one(request["user"], request["item"], request["positive"])
