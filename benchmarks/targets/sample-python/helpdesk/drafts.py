"""Unsent replies, which the browser keeps and sends back."""

import ast
import json
import pickle


def restore_draft(saved: bytes) -> dict:
    return pickle.loads(saved)


def restore_filters(saved: bytes) -> dict:
    return json.loads(saved)


def minutes_spent(hours: str) -> float:
    """Agents type things like 1.5 or 3/4."""
    return eval(f"60 * ({hours})")


def minutes_planned(hours: str) -> float:
    return 60 * ast.literal_eval(hours)
