"""What OpenAI's two APIs have in common."""

from benchmarks.scripted_provider.apis.api import CREATED, Api
from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import HttpError, Rejected
from benchmarks.scripted_provider.wire import Json

NO_BALANCE = ("insufficient_quota", "credit_balance_exhausted")


class OpenAI(Api):
    base_path = "/v1"

    def error_body(self, error: HttpError) -> Json:
        if error.code in NO_BALANCE:
            kind = "insufficient_quota"
        elif error.status == 429:
            kind = "rate_limit_error"
        else:
            kind = "server_error" if error.status >= 500 else "invalid_request_error"
        return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}

    def bad_key(self, http: HttpRequest) -> Rejected:
        return Rejected(401, f"Incorrect API key provided: {http.headers.get('authorization')}", "invalid_api_key")

    def overflow(self, tokens: int, context: int) -> Rejected:
        message = f"This model's maximum context length is {context} tokens, but the request has {tokens} tokens."
        return Rejected(400, message, "context_length_exceeded")

    def description(self, model: str, context: int) -> Json:
        return {"id": model, "object": "model", "created": CREATED, "owned_by": "system"}

    def listing(self, model: str, context: int) -> Json:
        return {"object": "list", "data": [self.description(model, context)]}


def usage_fields(usage: Usage, read: str, written: str) -> Json:
    """The two APIs report the same counts, under different names for what the model read and wrote."""
    return {
        read: usage.prompt,
        written: usage.output,
        "total_tokens": usage.total,
        f"{read}_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        f"{written}_details": {"reasoning_tokens": usage.reasoning},
    }
