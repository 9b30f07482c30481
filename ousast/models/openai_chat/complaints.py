"""What a server's error means. The copies of this API disagree on statuses, so its words count too."""

import json
import re
from typing import NamedTuple

from ousast.errors import OusastError
from ousast.models.config import Model
from ousast.models.failures import AccountError, ContextOverflow, PassingFailure, ProviderError
from ousast.models.transport import Response

NO_BALANCE = r"insufficient_quota|credit.balance|(spend|usage|budget|hard)_limit_(exceeded|reached)"
NO_MODEL = r"model_not_found|model\b.{0,80}\b(not exist|not found)|not a valid model|invalid model"
OVERFLOW = r"context.(length|size|window)|prompt is too long|maximum number of tokens"
REFUSAL = r"content_filter|content_policy|moderation|was flagged"


class Complaint(NamedTuple):
    status: int | None
    codes: str
    message: str

    @classmethod
    def from_response(cls, response: Response) -> "Complaint":
        text = response.body.decode(errors="replace")
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            document = text
        error = document.get("error", document) if isinstance(document, dict) else text
        return cls.from_error(error, response.status)

    @classmethod
    def from_error(cls, error: object, status: int | None) -> "Complaint":
        """An error inside a successful response has no status, but may carry one as its code."""
        if not isinstance(error, dict):
            return cls(status, "", str(error))
        code = error.get("code")
        if status is None and isinstance(code, int):
            status = code
        return cls(status, f"{error.get('type')} {code}", str(error.get("message") or error))

    @property
    def is_refusal(self) -> bool:
        return self.status in (None, 400, 403) and self._says(REFUSAL) and not self._says("cyber_policy")

    def failure(self, model: Model, words: str, response: Response) -> OusastError:
        """`words` is the message, made safe to print."""
        status = f"HTTP {self.status}" if self.status else "an error"
        said = f"{model.base_url} answered {status}" + (f": {words.rstrip('.')}." if words else ".")
        if advice := self._account_advice(model, response):
            return AccountError(f"{said} {advice}")
        passing = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        if self.status == 413 or (self.status != 429 and self._says(OVERFLOW)):
            return ContextOverflow(said)
        verdict = response.headers.get("x-should-retry")
        if verdict == "true" or (verdict != "false" and (passing or self.status == 402)):
            return PassingFailure(said, response.retry_after)
        return ProviderError(said)

    def _account_advice(self, model: Model, response: Response) -> str | None:
        if self._says("cyber_policy"):
            return "The provider's policy blocks this work. Ask the provider for access."
        # OpenRouter's 402 is temporary when it names a time.
        if self._says(NO_BALANCE) or (self.status == 402 and response.retry_after is None):
            return "Add credit to the account, or raise its limit."
        if self.status in (401, 403):
            return f"Check the key in {model.key_env}." if model.key_env else "Name a key's variable in `key_env`."
        if self.status in (404, 405) or (self.status == 400 and self._says(NO_MODEL)):
            return f"Check `base_url`, and that it serves `{model.id}`."
        if self.status is not None and 300 <= self.status < 400:
            return "Redirects are not followed. Put the final address in `base_url`."
        return None

    def _says(self, pattern: str) -> bool:
        return re.search(pattern, f"{self.codes} {self.message[:2000]}", re.IGNORECASE) is not None
