"""What `ask` and `tokens bulk-read` share: how they take a question, and how they end."""

from ousast.audit.questions import Receipt
from ousast.errors import CannotRun, UsageError
from ousast.report.table import spent_dollars

_LONGEST_QUESTION = 2000


def check_question(text: str) -> None:
    if not 0 < len(text.strip()) <= _LONGEST_QUESTION:
        raise UsageError(f"Say what you want in 1 to {_LONGEST_QUESTION:,} characters.")


def bill(receipt: Receipt) -> str:
    spend = receipt.spend
    usd = "no price" if spend.usd is None else spent_dollars(spend)
    return f"Run {receipt.run} on {receipt.model}: {spend.tokens:,} tokens, {usd}"


def exit_status(receipt: Receipt) -> int:
    """A ceiling is a normal end."""
    return CannotRun.exit_status if receipt.stop_reason == "provider" else 0
