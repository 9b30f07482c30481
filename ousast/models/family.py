"""What a model's id tells about it, with or without a gateway's prefix."""

import re

CACHE_WRITE_PREMIUM = 1.25


def is_claude(model_id: str) -> bool:
    return "claude" in model_id.lower()


def is_recent_gpt(model_id: str) -> bool:
    """From 5.6 on, GPT caches at breakpoints, and takes tools together with reasoning only through Responses."""
    version = re.search(r"(?:^|/)gpt-(\d)(?:\.(\d{1,3}))?(?!\d)", model_id.lower())
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def cache_write_rate(model_id: str, fresh: float, stated: float | None) -> float | None:
    """Where a maker charges extra for writes, a price that is silent on them must not understate the bill."""
    if stated is None and (is_claude(model_id) or is_recent_gpt(model_id)):
        return fresh * CACHE_WRITE_PREMIUM
    return stated
