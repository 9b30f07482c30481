"""Google's Gemini API: generateContent, streamed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ousast.meter.usage import read_usage
from ousast.models.apis.api import Api, Results
from ousast.models.apis.draft import MADE_UP, NOTHING, Draft, DraftTurn, Json, append_texts, text, tool_call
from ousast.models.conversation import Finish, ToolCall, ToolSpec
from ousast.models.transport import HttpRequest

METHOD = ":streamGenerateContent?alt=sse"
BLOCKED_PROMPT = "blockReason"
REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR")
FINISHES = {
    "STOP": Finish.STOP,
    "MAX_TOKENS": Finish.CUT_OFF,
    "CONTINUATION": Finish.CUT_OFF,
    **dict.fromkeys((BLOCKED_PROMPT, *REFUSALS), Finish.REFUSED),
}


class GeminiDraft(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Json] = []

    def turn(self) -> DraftTurn:
        finish = FINISHES[self.ending or ""]
        parts = [part for part in self._parts if finish is Finish.STOP or "functionCall" not in part]
        asked = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = [tool_call(call.get("id"), call["name"], call.get("args") or {}) for call in asked]
        said = "".join(text(part.get("text")) for part in parts if not part.get("thought"))
        if not (said or calls):
            parts.append({"text": NOTHING})
        return DraftTurn(said, calls, finish, {"role": "model", "parts": parts})

    def _absorb(self, document: Any) -> None:
        candidate = (document.get("candidates") or [{}])[0]
        blocked = (document.get("promptFeedback") or {}).get("blockReason")
        self.ending = BLOCKED_PROMPT if blocked else text(candidate.get("finishReason")) or self.ending
        if self.ending:
            if usage := read_usage(document):  # This API leaves out every count that is zero.
                self.usage = usage._replace(cache_read=usage.cache_read or 0, reasoning=usage.reasoning or 0)
            if self.ending not in FINISHES:
                self.error = self.error or {"code": 400, "message": f"The reply ended with {self.ending}"}
        self.model = text(document.get("modelVersion")) or self.model
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._extend(part)

    def _extend(self, part: Any) -> None:
        """Add a streamed part to the reply, joining it to the previous part if both are plain text.

        Other parts stay separate, because Gemini's signature must stay on the part that it came with.
        """
        if part.keys() == {"text"} and self._parts and self._parts[-1].keys() == {"text"}:
            append_texts(self._parts[-1], part, ("text",))
        elif part not in ({"text": ""}, {}):
            self._parts.append(part)


class Gemini(Api):
    DRAFT = GeminiDraft
    REPLY_NAME = "a response of the Gemini API"
    PATH = "/v1beta/models/{model}" + METHOD
    OPTIONAL_SUFFIX = "/v1|/v1beta"
    MAKERS_HOST = "generativelanguage.googleapis.com"

    def headers(self) -> Mapping[str, str]:
        return self.key.header("x-goog-api-key")

    def inquiry(self) -> HttpRequest:
        return HttpRequest(self._url.removesuffix(METHOD))

    def _body(self, system: str, tools: Sequence[ToolSpec], history: list[object], output_limit: int) -> Json:
        declared = [
            {"name": name, "description": purpose, "parametersJsonSchema": schema} for name, purpose, schema in tools
        ]
        return {
            "store": False if self.official else None,
            "systemInstruction": {"parts": [{"text": system}]},
            "tools": [{"functionDeclarations": declared}] if tools else None,
            "contents": history,
            "generationConfig": {"maxOutputTokens": output_limit},
        }

    def _results(self, results: Results) -> Iterable[Json]:
        return [{"role": "user", "parts": [_function_response(call, result) for call, result in results]}]

    def _said(self, role: str, text: str) -> Json:
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}


def _function_response(call: ToolCall, result: str) -> Json:
    known_id = {} if call.id.startswith(MADE_UP) else {"id": call.id}
    return {"functionResponse": {**known_id, "name": call.name, "response": {"output": result}}}
