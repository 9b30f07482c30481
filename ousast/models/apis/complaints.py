"""Works out what a server's error means. Servers disagree on statuses, so the wording of the error counts too."""

import re
from typing import NamedTuple

from ousast.errors import OusastError
from ousast.models.apis.draft import parse
from ousast.models.failures import AccountError, Busy, ContextOverflow, PassingFailure, ProviderError
from ousast.models.model import Key, Model
from ousast.models.transport import HttpResponse

BAD_KEY = r"api.key.(not valid|invalid|expired)|invalid_api_key"
NO_BALANCE = (
    r"insufficient_quota|credit.balance|billing_error|(spend|usage|budget|hard)_limit_(exceeded|reached)"
    r"|credits are depleted|specified \w+ (API )?usage limits|spending cap|\blimit: 0\b(?!\.\d)"
)
NO_MODEL = r"model_not_found|model\b.{0,80}\b(not exist|not found)|not a valid model|invalid model"
POLICY = r"(cyber|bio)_policy|misalignment_policy|PUP_LIMITED|location is not supported"
OVERFLOW = r"context.(length|size|window)|prompt is too long|maximum number of tokens"
REFUSAL = r"content_filter|content_policy|moderation|was flagged"

IMPLIED_STATUSES = {
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit|slow_down|too_many_requests": 429,
    "overloaded|insufficient_system_resource": 503,
    "invalid_request_error|invalid_prompt": 400,
}
"""The HTTP status to assume for each error name, when an error arrives inside a successful response and has none."""
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h)"


class Complaint(NamedTuple):
    """A complaint is an error as a server or an agent CLI reported it."""

    status: int | None
    codes: str
    message: str
    details: str = ""

    @classmethod
    def from_response(cls, response: HttpResponse) -> "Complaint":
        document = parse(response.body)
        if isinstance(document, list) and document:  # Gemini wraps some errors in a list.
            document = document[0]
        if not isinstance(document, dict):
            return cls(response.status, "", response.body.decode(errors="replace"))
        return cls.from_error(document.get("error") or document, response.status)

    @classmethod
    def from_error(cls, error: object, status: int | None = None) -> "Complaint":
        if not isinstance(error, dict):
            return cls(status, "", _written(error))
        codes = " ".join(_written(error.get(name, "")) for name in ("type", "code", "status"))
        if status is None and type(code := error.get("code")) is int and 400 <= code < 600:
            status = code
        if status is None:
            status = next((implied for name, implied in IMPLIED_STATUSES.items() if re.search(name, codes)), None)
        # OpenRouter passes on the upstream's own error here. The rest of its metadata may quote the prompt.
        raw = metadata.get("raw") if isinstance(metadata := error.get("metadata"), dict) else None
        return cls(status, codes, _written(error.get("message") or error), _written(error.get("details") or raw or ""))

    @property
    def is_refusal(self) -> bool:
        return self.status in (None, 400, 403) and self.says(REFUSAL) and not self.says(POLICY)

    @property
    def is_bad_key(self) -> bool:
        return self.status == 401 or (self.status in (None, 400) and self.says(BAD_KEY))

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self._words, re.IGNORECASE) is not None

    def failure(self, model: Model, key: Key, response: HttpResponse) -> OusastError:
        """Return the exception to raise for this server error. Its type tells the caller whether to try again."""
        status, words = f"HTTP {self.status}" if self.status else "an error", key.quote(self.message)
        said = f"{model.base_url} answered {status}" + (f": {words.rstrip('.')}." if words else ".")
        delay = self._named_delay() if response.retry_after is None else response.retry_after
        if advice := self._account_advice(model, delay):
            return AccountError(f"{said} {advice}")
        # A request that is larger than a whole minute's allowance would wait for ever.
        if self.status == 413 or self.says("request too large" if self.status == 429 else OVERFLOW):
            return ContextOverflow(said)
        verdict = response.headers.get("x-should-retry")
        if verdict == "false":
            return ProviderError(said)
        if self.status in (402, 429, 503, 529) or (self.status == 502 and model.host == "openrouter.ai"):
            return Busy(said, delay)
        if verdict == "true" or self.status is None or self.status in (408, 409) or self.status >= 500:
            return PassingFailure(said, delay)
        return ProviderError(said)

    @property
    def _words(self) -> str:
        return " ".join(part[:4000] for part in (self.codes, self.message, self.details))

    def _account_advice(self, model: Model, delay: float | None) -> str | None:
        if self.says(POLICY):
            return "The provider's policy blocks this work. Ask the provider for access."
        # OpenRouter's 402 is temporary when it names a time.
        if self.says(NO_BALANCE) or (self.status == 402 and delay is None):
            return "Add credit to the account, or raise its limit."
        if self.is_bad_key or self.status == 403:
            return f"Check the key in {model.key_env}." if model.key_env else "Name a key's variable in `key_env`."
        if self.status in (404, 405) or (self.status in (None, 400) and self.says(NO_MODEL)):
            return f"Check `base_url`, and that it serves `{model.id}`."
        if self.says("does not support tools"):
            return "Name a model that can call tools."
        if self.status is not None and 300 <= self.status < 400:
            return "Redirects are not followed. Put the final address in `base_url`."
        return None

    def _named_delay(self) -> float | None:
        """Return the seconds that the error asks us to wait, in Gemini's `retryDelay` or as in "try again in 1m30s"."""
        for prefix in (r"retryDelay\W+", "(?:try again|retry) (?:in|after) "):
            if found := re.search(rf"{prefix}((?:{_SPAN}){{1,3}})", self._words, re.IGNORECASE):
                return sum(float(amount) * SECONDS[unit] for amount, unit in re.findall(_SPAN, found[1].lower()))
        return None


def _written(value: object) -> str:
    try:
        return str(value)
    except RecursionError:
        return ""
