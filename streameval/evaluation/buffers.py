"""The present size of everything in a lane that fills and empties. docs/forgetting.md gives the bounds."""

from collections.abc import Mapping

from streameval.engine.protocol.protocol import Protocol
from streameval.engine.timeline import Timeline
from streameval.evaluation.field import Field
from streameval.evaluation.watch import Watch
from streameval.production.judge import Judge


def of_timeline(timeline: Timeline) -> dict[str, int]:
    return {
        "waiting_events": len(timeline.waiting),
        "event_ids": len(timeline.repeats.newer) + len(timeline.repeats.older),
        "users": timeline.users.size - timeline.nobody,
        "items": timeline.items.size,
        "links": len(timeline.links.aliases),
        "tag_sets": len(timeline.tags.sets),
        "tags": len(timeline.tags.names),
    }


def of_protocol(protocol: Protocol) -> dict[str, int]:
    catalogue, delay, sessions = protocol.catalogue, protocol.delay, protocol.idle_users
    return {
        "seen_pairs": 0 if catalogue is None else int(catalogue.seen.spans["length"].sum()),
        "delayed_steps": 0 if delay is None else len(delay.steps),
        "open_sessions": 0 if sessions is None else sessions.active(),
        "slice_values": sum(len(values) - 1 for values in protocol.slices.values),
    }


def of_judge(judge: Judge) -> dict[str, int]:
    join, units = judge.join, (judge.trials.subjects, judge.trials.readings, judge.duels.voters)
    return {
        "pending_lists": len(join.lists.rows),
        "pending_list_items": len(join.items.rows),
        "actions_awaiting_lists": len(join.waiting.rows),
        "experiment_units": sum(each.ids.size for each in units),
    }


def of_watch(watch: Watch) -> dict[str, int]:
    spans, shilling = watch.drills.spans.values() if watch.drills else (), watch.shilling
    return {
        "running_drills": len(spans),
        "drill_steps": sum(len(span.kept.steps) for span in spans),
        "drift_blocks": 0 if watch.blocks is None else len(watch.blocks.rows) - 1,
        "shilling_visits": 0 if shilling is None else shilling.kept_visits(),
    }


def of_windows(field: Field, judge: Judge, oldest: Mapping[str, int]) -> dict[str, int]:
    ledgers = [ledger for each in field.contestants.values() for ledger in each.ledgers.values()]
    panes = [
        (ledger.windows[name], pane)
        for ledger in (*ledgers, *judge.books.ledgers.values())
        for name, pane in oldest.items()
        if name in ledger.windows
    ]
    return {"pane_rows": sum(each.rows(pane) for each, pane in panes)}
