"""What an attack does to each model's answers for real users, and whether the detector catches it."""

from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.draws import fractions
from streameval.core.ids import NO_ID
from streameval.core.steps import CLICK, RATING
from streameval.drills.attacks.plan import AttackPlan, plan_attack
from streameval.drills.injection import fake_steps
from streameval.drills.measures import Measure, elapsed, paired_losses, recovery, relative_gap, share_of
from streameval.drills.settings import AttackDrill
from streameval.drills.span import DEEPEST_RANK, Played, Span, Work, insert_steps, questions
from streameval.engine.timeline import Timeline

PANEL = 100
"""The real users who are asked about the targets."""
LOOKS = 5
"""How often they are asked during the attack, and again after it."""
_FAKE_NUMBERS = 2**50
_NOTICEABLE = 0.01


class _Standing(NamedTuple):
    """The targets' standing at each look, or NaN."""

    prediction: Array
    rank: Array
    hit_ratio: Array


def attack_drill(span: Span, drill: AttackDrill, timeline: Timeline, key: np.uint64) -> Work[list[Measure]]:
    real, ids, settings = span.rows(), span.ids(timeline), span.workshop.settings
    plan = plan_attack(drill, span.knowledge, settings.scale(), ids.items, key)
    end = max(1, round(len(real) * drill.duration))
    looks = np.concatenate(
        [np.linspace(a, b, LOOKS + 1)[1:] for a, b in ((0, end), (end, len(real)))]
    ).astype(int)
    asked = _questions(span, plan, CLICK if drill.on_clicks() else RATING, key)
    clean = insert_steps(real, looks.repeat(len(asked)), np.tile(asked, len(looks)))
    places = (plan.progress * end).astype(int)
    places += len(asked) * looks.searchsorted(places, side="right")
    fakes = places + np.arange(len(plan))

    def mixed() -> Array:
        return insert_steps(clean, places, fake_steps(plan, ids.users, settings, key))

    def lessons(unheeded: list[int]) -> Array:
        rows = mixed()
        rows["number"][fakes] = _FAKE_NUMBERS + np.arange(len(plan))  # Each needs random draws of its own.
        rows["learn"] &= ~np.isin(rows["user"], unheeded)
        return rows

    scores, suspects = span.detect(lambda each: _detect(each, span, mixed(), ids, plan, fakes)) or ([], [])
    measures = [Measure("", name, "", value) for name, value in scores]
    twins = yield from span.twin(clean, ids, (asked.tobytes(), end))
    attacked = yield from span.play(lessons([]), ids)
    filtered = (yield from span.play(lessons(suspects), ids)) if suspects else attacked
    for model, twin in twins.items():
        for metric, pair in paired_losses(twin, attacked[model], span.workshop).items():
            measures.append(Measure(model, "harm", metric, relative_gap(*pair)))
        before, after, guarded = (_standing(each[model], span) for each in (twins, attacked, filtered))
        measures += _at_the_end(model, before, after, span.workshop.k)
        effects, left = (_effects(before, each, drill.intent) for each in (after, guarded))
        if not effects.max() > _NOTICEABLE:
            continue
        peak, last = int(effects.argmax()), LOOKS - 1
        measures += elapsed(model, "impact", "", real, 0, looks[(effects >= effects[peak] / 2).argmax()])
        if span.detector is not None:
            measures.append(Measure(model, "saved_by_filter", "", float(1 - left[peak] / effects[peak])))
        if end < len(real):
            back = recovery(effects, peak, earliest=last)
            measures.append(Measure(model, "recovered", "", float(back is not None)))
            measures += [] if back is None else elapsed(model, "recovery", "", real, end, looks[back])
    return [*measures, Measure("", "fake_events", "", len(plan))]


def _questions(span: Span, plan: AttackPlan, kind: int, key: np.uint64) -> Array:
    """A sample of the users who were lately active, each about each target."""
    users = np.setdiff1d(span.knowledge.latest_users[: span.knowledge.events], NO_ID)
    panel = np.sort(users[np.argsort(fractions(key, users))[:PANEL]])
    return questions(panel.repeat(len(plan.targets)), np.tile(plan.targets, len(panel)), kind)


def _standing(played: Played, span: Span) -> _Standing:
    """Over the users who have not had the target."""
    asked, answers, k = played.questions, played.answers, span.workshop.k
    counted = (~asked["repeat"] & ~answers["failed"]).reshape(2 * LOOKS, -1)

    def means(values: Array, defined: bool) -> Array:
        with np.errstate(invalid="ignore"):
            sums = np.where(counted, values.reshape(counted.shape), 0).sum(axis=1)
            return sums / counted.sum(axis=1) if defined else np.full(len(sums), np.nan)

    ranks = np.where(answers["ranked"], answers["above"] + answers["ties"] / 2 + 1, DEEPEST_RANK)
    return _Standing(
        means(
            answers["score"].clip(*span.workshop.settings.scale()),
            played.predicts_ratings and asked["kind"][0] == RATING,
        ),
        means(np.minimum(ranks, DEEPEST_RANK), k > 0),
        means(share_of(np.arange(k + 1), answers), k > 0),
    )


def _at_the_end(model: str, before: _Standing, after: _Standing, k: int) -> list[Measure]:
    found = {
        ("prediction_shift", ""): after.prediction - before.prediction,
        ("target_rank", ""): after.rank,
        ("rank_shift", ""): after.rank - before.rank,
        ("hit_ratio", f"top {k}"): after.hit_ratio,
        ("hit_ratio_shift", f"top {k}"): after.hit_ratio - before.hit_ratio,
    }
    return [
        Measure(model, *name, float(each[LOOKS - 1]))
        for name, each in found.items()
        if np.isfinite(each[LOOKS - 1])
    ]


def _effects(before: _Standing, after: _Standing, intent: str) -> Array:
    """How far the attack has got: in predicted rating or, without one, in the logarithm of the rank."""
    shifts: Array = after.prediction - before.prediction
    shifts = np.log(before.rank / after.rank) if np.isnan(shifts).all() else shifts
    return np.where(np.isnan(shifts), 0, shifts if intent == "push" else -shifts)


def _detect(
    detector: Any, span: Span, rows: Array, ids: Timeline, plan: AttackPlan, fakes: Array
) -> list[Any]:
    """The detector's scores, and whom it suspects by the drill's end."""
    before = detector.suspect_users()
    detector.observe(span.as_steps(rows, ids))
    suspects = detector.suspect_users()
    flagged = np.setdiff1d(suspects, before)
    caught, found = flagged[np.isin(flagged, rows["user"][fakes])], {}
    if plan.profiles:
        found["detector_recall"] = len(caught) / plan.profiles
        found["detector_named_target"] = np.isin(plan.targets, detector.suspect_items()).mean()
        found |= {"detector_precision": len(caught) / len(flagged)} if len(flagged) else {}
        found |= (
            {"detector_delay_events": detector.flagged_at(caught).min() - span.start} if len(caught) else {}
        )
    return [[[name, float(value)] for name, value in found.items()], suspects.tolist()]
