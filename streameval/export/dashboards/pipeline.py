"""The dashboard of the service itself."""

from streameval.export.dashboards.parts import MODEL, Board, Panel, by, rate_by


def pipeline() -> Board:
    rows = {"Events": _events(), "Event time": _event_time(), "Roles": _roles()}
    return Board("pipeline", "Pipeline", "The service's own health, and a replay's progress.", rows)


def _events() -> list[Panel]:
    untimely = {each: rate_by("", f"{each}_events_total") for each in ("late", "clamped")}
    known = {each.replace("_", " "): by("", each) for each in ("users", "items", "cold_users", "cold_items")}
    return [
        Panel(
            "Records",
            "By what became of them. The topic <name>.rejected has the reasons.",
            "events per second",
            {"{{status}}": rate_by("status", "events_total")},
        ),
        Panel(
            "Late and clamped events",
            "A late event tests no model. A clamped one was dated ahead of the broker.",
            "events per second",
            untimely,
        ),
        Panel("Users and items", "The cold ones have fewer events than `warm_from`.", "count", known),
    ]


def _event_time() -> list[Panel]:
    clock = by("", "event_time_seconds")
    times = {"newest event": clock, "watermark": by("", "ingest_watermark_timestamp_seconds")}
    return [
        Panel(
            "Progress in event time",
            "Every window ends at the newest event. In a replay this is the place in the log.",
            "time",
            {legend: f"1000 * {query}" for legend, query in times.items()},
        ),
        Panel(
            "Speed",
            "Seconds of event time in each real second: 1 on a live feed, and more in a replay or a backlog.",
            "factor",
            {"speed": rate_by("", "event_time_seconds").replace("rate(", "deriv(")},
        ),
        Panel(
            "Pending events",
            "Events that wait for the watermark.",
            "count",
            {"pending": by("", "pending_events")},
        ),
    ]


def _roles() -> list[Panel]:
    def since(title: str, text: str, label: str, name: str) -> Panel:
        return Panel(title, text, "seconds", {f"{label} {{{{{label}}}}}": f"time() - {by(label, name)}"})

    unread = {"{{topic}}": by("topic", "ingest_lag_records"), "lost": by("", "ingest_lost_records_total")}
    return [
        Panel("Ingest lag", "Records not yet read, and those that Kafka deleted unread.", "count", unread),
        Panel(
            "Lane lag",
            "Journal records that a lane has yet to apply. Each holds a batch of events.",
            "count",
            {"lane {{lane}}": by("lane", "evaluate_lag_records")},
        ),
        Panel(
            "Delay by lane",
            "How long the export has waited for it. The slowest holds the figures back.",
            "seconds",
            {"lane {{lane}}": by("lane", "export_lane_delay_seconds")},
        ),
        Panel(
            "Faults",
            "Gaps are listed in the report. The workers' logs name the checkpoints.",
            "count",
            {
                "gaps": by("", "export_gaps_total"),
                "damaged checkpoints": by("", "evaluate_damaged_checkpoints_total"),
                "lane {{lane}} cannot save": by("lane", "evaluate_checkpoint_failing"),
            },
        ),
        Panel(
            "Buffers",
            "As a share of each one's cap. A full one makes its source wait, and loses nothing.",
            "factor",
            {
                f"{role} {{{{buffer}}}}": by("buffer", f"{role}_buffer_fill_ratio")
                for role in ("ingest", "evaluate", "export")
            },
        ),
        Panel(
            "Entries held",
            "What lane 0 holds of each kind. One that rises for ever wants forget_users_after or the like.",
            "count",
            {"{{buffer}}": by("buffer", "buffer_entries")},
        ),
        since(
            "Checkpoint age",
            "The work that a crash repeats.",
            "lane",
            "evaluate_checkpoint_timestamp_seconds",
        ),
        since(
            "Time without progress", "Waiting for events is progress.", "role", "progress_timestamp_seconds"
        ),
        Panel(
            "Model failures",
            "Events at which a model raised or gave no finite score.",
            "events per second",
            {"{{model}}": rate_by("model", "model_failures_total", MODEL)},
        ),
    ]
