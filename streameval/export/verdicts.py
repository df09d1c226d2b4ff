"""Which differences between models are real, in words."""

from collections.abc import Iterable, Mapping

from streameval.evaluation.report import Report


def on_metric(report: Report, label: str) -> list[str]:
    leader, *rest = (figure.model for figure in report.standings[label])
    real = {(each.better, each.worse) for each in report.comparisons if each.metric == label and each.real}
    beaten, close = (
        [model for model in rest if ((leader, model) in real) == wanted] for wanted in (True, False)
    )
    # Against an endpoint only its sample counts, on which the order may be another.
    ahead = [model for model in close if (model, leader) in real]
    close, lines = [model for model in close if model not in ahead], []
    if rest and len({figure.value for figure in report.standings[label]}) == 1:
        return [f"By {label}, all are equal."]
    if rest:
        clauses = [
            f"is really ahead of {_and(beaten) if close or ahead or len(rest) < 2 else 'all the others'}"
        ] * bool(beaten)
        clauses += [f"leads {_and(close)} by no more than chance could explain"] * bool(close)
        clauses += [f"is really behind {_and(ahead)} on the events that both were tested on"] * bool(ahead)
        lines.append(f"By {label}, {leader} {', but '.join(clauses)}.")
    for role, reference in report.references.items():
        behind = [model for model in (leader, *rest) if model != reference and (model, reference) not in real]
        if reference in rest and behind:
            lines.append(f"Not really better than {'the running ' * (role == 'mean')}{role}: {_and(behind)}.")
    instant, delayed = report.winners().get(label), report.delayed and report.delayed.winners().get(label)
    if delayed and delayed != instant:
        lines.append(
            f"Instant learning picks this winner: {report.data['in_bursts']:.0%} of events come within 30 "
            f"minutes of their user's last, and if models learn 30 minutes late, {delayed} leads."
        )
    return lines


def across_logs(reports: Mapping[str, Report]) -> list[str]:
    """For each headline metric, whether the models that all the logs have stand in one order."""
    lines = []
    for label in dict.fromkeys(label for report in reports.values() for label in report.standings):
        judged = {log: report for log, report in reports.items() if label in report.standings}
        orders = {
            log: [f.model for f in each.standings[label] if f.model in each.runs]
            for log, each in judged.items()
        }
        shared = set.intersection(*map(set, orders.values()))
        if len(judged) < 2 or len(shared) < 2:
            continue
        texts = {
            log: " > ".join(model for model in order if model in shared) for log, order in orders.items()
        }
        if len(set(texts.values())) == 1:
            lines.append(
                f"By {label}, the order holds on all {len(texts)} logs: {next(iter(texts.values()))}"
            )
            continue
        real = {
            (c.better, c.worse)
            for r in judged.values()
            for c in r.comparisons
            if c.metric == label and c.real
        }
        flips = [f"{a} and {b}" for a, b in sorted(real) if a < b and (b, a) in real and {a, b} <= shared]
        how = (
            f"each is really ahead somewhere among {'; '.join(flips)}"
            if flips
            else "the reversals could be chance"
        )
        lines += [
            f"By {label}, the order does not hold: {how}",
            *(f"  {log}: {text}" for log, text in texts.items()),
        ]
    return lines


def _and(names: Iterable[str]) -> str:
    *most, last = list(names) or [""]
    return f"{', '.join(most)} and {last}" if most else last
