"""How far a run has come: the figures of `tdleaf status`, of the progress line and of the metrics."""

import collections
from collections.abc import Mapping
from typing import Any

from tdleaf.system.console import counted, duration

Counts = Mapping[str, Mapping[str, int]]  # network -> counter -> value


def _ratio(now: Mapping[str, int], before: Mapping[str, int], over: str, under: str, unit: float = 1) -> float | None:
    count = now[under] - before.get(under, 0)
    return round((now[over] - before.get(over, 0)) / count / unit, 5) if count > 0 else None


def _figures(now: Mapping[str, int], before: Mapping[str, int]) -> dict[str, Any]:
    totals = {name: now[name] for name in ("updates", "episodes", "positions", "samples")}
    return totals | {
        "core_seconds": round(now["cpu_us"] / 1e6, 2),
        "td_error": _ratio(now, before, "td_error_ppm", "positions", 1e6),
        "loss": _ratio(now, before, "loss_ppm", "samples", 1e6),
        "staleness": _ratio(now, before, "staleness", "pushes"),
        "refused": {reason: now[f"refused_{reason}"] for reason in ("stale", "not_finite", "superseded")},
    }


def _queue_account(total: Mapping[str, int]) -> dict[str, int]:
    """Each episode that was sent is in just one of the other counts."""
    settled = {name: total[name] for name in ("dropped_old", "dropped_at_restart")} | {
        "received": total["episodes_received"]
    }
    waiting, unconfirmed = (
        total["episodes_queued"] - total["episodes_taken"],
        total["episodes_taken"] - sum(settled.values()),
    )
    return {"sent": total["episodes_queued"], **settled, "waiting": waiting, "unconfirmed": unconfirmed}


def summed(counters: Counts) -> dict[str, int]:
    total: collections.Counter[str] = collections.Counter()
    for own in counters.values():
        total.update(own)
    return total


def describe(
    counters: Counts, ratings: Mapping[str, Mapping[str, float]], before: Counts | None = None
) -> dict[str, Any]:
    """Errors and staleness are means since `before`. `ratings` are those of each network's newest snapshot."""
    before, total = before or {}, summed(counters)
    unrated = dict.fromkeys(("elo", "elo_low", "elo_high"))
    networks = [
        {"name": name, **_figures(own, before.get(name, {})), "copies": own["copies"], **ratings.get(name, unrated)}
        for name, own in counters.items()
    ]
    best = max(ratings.values(), key=lambda rating: rating["elo"], default=unrated)
    queue = {"queue": _queue_account(total)} if total["episodes_queued"] else {}
    return _figures(total, summed(before)) | dict(best) | queue | {"networks": networks}


def progress_line(status: Mapping[str, Any]) -> str:
    left = status["seconds_left"]
    parts = ["starting" if left is None else f"{duration(left)} left", f"{status['episodes']:,} episodes"]
    parts.append(f"{status['positions_per_second']:,} positions/s")
    if status["td_error"] is not None:
        parts.append(f"TD error {status['td_error']:.4f}")
    if status["elo"] is not None:
        parts.append(f"{status['elo']:+.0f} Elo")
    return " | ".join([*parts, counted(status["workers"], "worker")])
