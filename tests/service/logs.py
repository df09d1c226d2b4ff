"""Seeded logs, and what it means for two reports to be the same."""

import json
import random

import pytest

START = 1_700_000_000
# Timings, how the input came, and what `evaluate` and `serve` schedule in their own ways.
_NOT_COMPARED = {
    *("response_times", "scalability"),
    *("notes", "problems", "completeness"),
    *("drills", "delayed_learning"),
}


def mixed_events(count, seed):
    """Ratings, clicks and item events, unsorted, with many tied times and some repeated ids."""
    rng = random.Random(seed)
    events = []
    for number in range(count):
        user, item = rng.randrange(300), min(rng.randrange(150), rng.randrange(150))
        event = {"user": f"u{user}", "item": f"{item:04}", "timestamp": START + rng.randrange(count // 5)}
        kind = rng.random()
        if kind < 0.01:
            event = {"item": event["item"], "available": rng.random() < 0.7, "timestamp": event["timestamp"]}
        elif kind < 0.03 and events:
            event = rng.choice(events)
        else:
            event |= {"id": f"e{number}"} | (
                {"rating": 1 + (user + item) % 4 + (kind < 0.3)} if kind < 0.6 else {}
            )
        events.append(event)
    return events


def write_log(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def assert_same_figures(served, direct):
    """Exact for counts, within 1e-9 for sums."""
    assert served["events"] == direct["events"]
    assert all(direct["models"].values())
    ours, theirs = figures_of(served), figures_of(direct)
    different = {
        place: (ours.get(place), theirs.get(place))
        for place in ours | theirs
        if not _is_same(ours.get(place), theirs.get(place))
    }
    assert not different, f"{len(different)} values differ, such as {list(different.items())[:10]}"


def _is_same(ours, theirs):
    return ours == (pytest.approx(theirs, rel=1e-9, abs=1e-12) if isinstance(theirs, float) else theirs)


def figures_of(part, place=()):
    """Every value in a report, by its place."""
    if not isinstance(part, dict | list):
        return {place: part}
    inner = part.items() if isinstance(part, dict) else enumerate(part)
    return {
        where: value
        for key, each in inner
        if key not in _NOT_COMPARED
        for where, value in figures_of(each, (*place, key)).items()
    }
