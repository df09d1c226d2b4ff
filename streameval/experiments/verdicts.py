"""From moments to verdicts in words. Each result is a table of the report."""

import math
from collections.abc import Mapping
from typing import Any

lazy from scipy.special import stdtrit

from streameval.experiments.moments import Moments, relative_lift
from streameval.experiments.sequential import ConfidenceSequence, Finding, sample_ratio_p
from streameval.experiments.settings import ExperimentSettings

RATIO_ALPHA = 0.001
_PLANNED_USERS, _PLANNED_SUBJECTS, _PLANNED_VOTERS = 5000, 50, 1000
_FEWEST_USERS, _FEWEST_RESPONDERS = 100, 25
"""In each arm. With fewer, a lift is too far from normal for its interval to hold."""
_MOST_CROSSED = 0.1
_UNDECIDED = Finding("undecided", None)

Result = dict[str, Any]


def defined(table: Result) -> Result:
    """Without the figures that are undefined."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in table.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }


def _verdict(finding: Finding, words: tuple[str, str], style: str) -> Result:
    """`words` are for higher and lower, and `style` is the format of a difference."""
    outcome = {"higher": words[0], "lower": words[1]}.get(finding.outcome, finding.outcome)
    text = outcome
    if outcome == "no_difference" and finding.interval:
        text = f"no difference above {max(map(abs, finding.interval)):{style}}"
    elif outcome == "undecided":
        text = (
            f"about {finding.more_users:,} more users needed"
            if finding.more_users
            else "too little data to say"
        )
    return defined({"outcome": outcome, "verdict": text, "more_users": finding.more_users})


def compare_arms(control: Moments, arm: Moments, settings: ExperimentSettings, rivals: int = 1) -> Result:
    """The arm's lift over the control. `rivals` arms share the chance of a false verdict."""
    (lift, error), finding = relative_lift(control, arm), _UNDECIDED
    if all(each.users >= _FEWEST_USERS and each.responders >= _FEWEST_RESPONDERS for each in (control, arm)):
        sequence = ConfidenceSequence(settings.alpha / rivals, settings.planned_users or _PLANNED_USERS)
        finding = sequence.judge(lift, error, control.users + arm.users, settings.min_effect)
    figures = {"lift": lift, "standard_error": error, "interval": finding.interval}
    return defined(figures) | _verdict(finding, ("better", "worse"), ".1%")


def ab_test(
    settings: ExperimentSettings,
    users: Mapping[str, int],
    crossed: int,
    moments: Mapping[str, Mapping[str, Moments]],
) -> Result:
    """`users` are by arm, `crossed` of them were also served another, and `moments` are by metric and arm."""
    shares = settings.shares() or dict.fromkeys(users, 1 / len(users))
    control = settings.control_among(list(shares))
    ratio_p = sample_ratio_p([users.get(arm, 0) for arm in shares], list(shares.values()))
    fault = None
    if crossed > _MOST_CROSSED * sum(users.values()):
        fault = f"invalid: {crossed:,} users were served more than one arm"
    elif ratio_p < RATIO_ALPHA:
        planned = "as planned" if settings.arms else "equally; if that is meant, set the weights in arms"
        fault = f"invalid: users are not split {planned}"
    arms: Result = {}
    for arm in sorted(shares, key=lambda arm: (arm != control, arm)):
        result: Result = {"users": users.get(arm, 0)}
        metrics: Result = {}
        for metric, by_arm in moments.items():
            ours, theirs = by_arm.get(arm, Moments()), by_arm.get(control, Moments())
            metrics[metric] = defined({"value": ours.value})
            if arm != control:
                found = compare_arms(theirs, ours, settings, max(1, len(shares) - 1))
                verdict: Result = {
                    key: found.pop(key) for key in ("outcome", "verdict", "more_users") if key in found
                }
                metrics[metric] |= found
                if metric == settings.metric:
                    result |= {"outcome": "invalid", "verdict": fault} if fault else verdict
        arms[arm] = result | {"metrics": metrics}
    return {
        "metric": settings.metric,
        "control": control,
        "sample_ratio_p": ratio_p,
        "valid": fault is None,
        "crossed_users": crossed,
        "users_in_undeclared_arms": sum(count for arm, count in users.items() if arm not in shares),
        "arms": arms,
    }


def duel(teams: tuple[str, str], wins: Moments, rivals: int) -> Result:
    """`wins` are the first team's, over the lists that either won."""
    finding, settings = _UNDECIDED, ExperimentSettings()
    if wins.users >= _FEWEST_RESPONDERS:
        # If one team has won every list, the variance is that of a fair coin for each user.
        error = math.sqrt(wins.variance or 0.25 * wins.xx / wins.x**2)
        sequence = ConfidenceSequence(settings.alpha / rivals, _PLANNED_VOTERS)
        finding = sequence.judge(wins.value - 0.5, error, wins.users, settings.min_effect, wins.users - 1)
    interval = finding.interval and tuple(min(1, max(0, end + 0.5)) for end in finding.interval)
    counts = {"users": round(wins.users), "wins": round(wins.y), "losses": round(wins.x - wins.y)}
    figures = {"team": teams[0], "against": teams[1], **counts, "win_rate": wins.value, "interval": interval}
    return defined(figures) | _verdict(finding, ("better", "worse"), ".1%")


def study(
    settings: ExperimentSettings, control: Moments, arm: Moments, paired: Moments | None, rivals: int
) -> Result:
    """An arm's mean measurement less the control's: Welch's test, or with `paired` differences, Student's."""
    if paired is not None:
        difference, variance, users, freedom = paired.value, paired.variance, paired.users, paired.users - 1
    else:
        difference, variance, users = (
            arm.value - control.value,
            arm.variance + control.variance,
            arm.users + control.users,
        )
        spread = sum(each.variance**2 / max(1, each.users - 1) for each in (control, arm))
        freedom = variance**2 / spread if spread > 0 else math.nan
    error, alpha = math.sqrt(variance), settings.alpha / rivals
    sequence = ConfidenceSequence(alpha, settings.planned_users or _PLANNED_SUBJECTS)
    negligible = settings.min_effect * abs(control.value) if control.users else 0
    finding = sequence.judge(difference, error, users, negligible, freedom)
    once = error * float(stdtrit(freedom, 1 - alpha / 2)) if error > 0 else None
    figures = {
        "users": round(users),
        "difference": difference,
        "interval": finding.interval,
        "single_look_interval": once and (difference - once, difference + once),
    }
    return defined(figures) | _verdict(finding, ("higher", "lower"), ".3g")
