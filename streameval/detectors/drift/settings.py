"""The `[drift]` table."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from streameval.core.settings import Section

_Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
_Rise = Annotated[float, msgspec.Meta(gt=0, le=1000)]


@dataclass(frozen=True, kw_only=True)
class DriftSettings(Section):
    enabled: bool = True
    method: Literal["calibrated", "adwin", "page_hinkley"] = "calibrated"
    """What tells a change from noise."""
    least_error_rise: _Rise = 0.05
    least_hit_rate_fall: _Share = 0.2
    least_new_user_rise: _Rise = 0.5
    least_click_rate_fall: _Share = 0.2
    least_list_metric_fall: _Share = 0.1
    least_coverage_fall: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.25
    least_popularity_rise: _Rise = 0.5
    least_risk_rise: _Rise = 0.5
    least_latency_rise: _Rise = 0.25
    least_fault_rise: _Rise = 0.5
    """All of these are relative to the level before."""
    least_input_shift: _Share = 0.1
    """The share of events that must have moved to other ratings, or to other items."""
