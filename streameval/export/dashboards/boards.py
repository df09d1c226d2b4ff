"""The dashboards of the models' figures, and the list of them all."""

from streameval.drills.attacks.kinds import KINDS as ATTACKS
from streameval.drills.measures import MEASURES
from streameval.export.dashboards.overview import overview
from streameval.export.dashboards.parts import Board, Panel, by, drill_panels, metric_panel
from streameval.export.dashboards.pipeline import pipeline
from streameval.export.dashboards.production import production
from streameval.metrics.declaration import all_metrics

_ACCURACY = ("ranking", "accuracy", "use", "order", "confidence")
_COST = ("response_time", "scalability")
_RECOVERY = ["recovered", "recovery_events", "recovery_seconds"]
_DRIFT = ["depth", "loss"]
_STALENESS = ["gain", "retrain_after_events", "retrain_after_seconds", "new_user_events", "new_item_events"]
_ATTACK_NAMES = f'"({"|".join(ATTACKS)}).*"'


def boards() -> list[Board]:
    others = dict.fromkeys(m.family for m in all_metrics().values() if m.family not in (*_ACCURACY, *_COST))
    return [
        overview(),
        Board("accuracy", "Accuracy", "How well the models foresee what users do.", _families(*_ACCURACY)),
        Board("beyond-accuracy", "Beyond accuracy", "What the models' lists are like.", _families(*others)),
        _adaptivity(),
        _robustness(),
        production(),
        Board("response-time", "Response time", "What the models cost to run.", _families(*_COST)),
        pipeline(),
    ]


def _families(*names: str) -> dict[str, list[Panel]]:
    drawn = [metric for metric in all_metrics().values() if not metric.curve]
    rows = {name: [metric_panel(metric) for metric in drawn if metric.family == name] for name in names}
    return {name.replace("_", " ").capitalize(): panels for name, panels in rows.items() if panels}


def _adaptivity() -> Board:
    legend, watched = "{{model}} {{placement}} {{metric}}", ("model, placement, metric", 'model=~"$model|"')
    found = [
        Panel(title, text, unit, {legend: by(watched[0], name, watched[1])})
        for title, name, unit, text in (
            ("Active drifts", "drift_active", "count", "1 until a drift has ended or become the new normal."),
            ("Size of active drifts", "drift_change", "share", "The change, relative to the level before."),
            ("Drifts so far", "drifts_total", "count", "A drift of the input has no model."),
        )
    ]
    rows = {
        "Real drifts": found,
        "Drills: a fork of each model meets a drift": drill_panels(
            [*_DRIFT, *_RECOVERY], f"drill!~{_ATTACK_NAMES}"
        ),
        "Drills: staleness and cold start": drill_panels(_STALENESS),
    }
    return Board("adaptivity", "Adaptivity", "Drifts that were found, and how models cope with one.", rows)


def _robustness() -> Board:
    suspects = Panel(
        "Suspects so far",
        "Users and items suspected of shilling. /report.json names them.",
        "count",
        {"{{of}}": by("of", "suspects_total")},
        width=12,
    )
    ended = Panel(
        "Latest drill of each scenario",
        "When it ended, in event time.",
        "time",
        {"{{drill}}": f"1000 * {by('drill', 'drill_event_time_seconds')}"},
        "number",
        width=12,
    )
    measures = [each for each in MEASURES if each not in (*_DRIFT, *_STALENESS, *_RECOVERY)]
    detector = [each for each in measures if each.startswith("detector_")]
    rows = {
        "Real attacks": [suspects, ended],
        "Drills: a fork of each model is attacked": [
            *drill_panels(each for each in measures if each not in detector),
            *drill_panels(_RECOVERY, f"drill=~{_ATTACK_NAMES}"),
        ],
        "Drills: the detector": drill_panels(detector),
    }
    return Board("robustness", "Robustness", "Attacks that were found, and what one would do.", rows)
