"""Keeps audited text from forging turns: a local server reads a template's markers as control tokens anywhere."""

import re

_TAGS = (
    "s|bos|eos|sop|SYS|(?:start|end)_of_turn|(?:start|end)_function_[a-z]+|think|tools|tool_calls?|tool_response"
    "|arg_key|arg_value|(?:seed|minimax):[a-z_]+|SPECIAL_[0-9]+|extra_id_[0-9]+"
)
_BRACKETED = "INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|TOOL_CONTENT|CALL_ID|ARGS|THINK|gMASK"
_BAR = r"[|\uff5c]"  # DeepSeek's is the full-width one.
_OPENING = re.compile(
    rf"<(?=/?{_BAR}[^\s<>]{{1,60}}>|[a-z_]{{1,30}}\|>|/?(?:{_TAGS})>)|\[(?=/?(?:{_BRACKETED})\]|e~\[)|\](?=~!?b[\[\]])"
)


def defuse(text: str) -> str:
    r"""A backslash goes after the first character of each marker: `<\|im_end|>`, `[\INST]`."""
    return _OPENING.sub(r"\g<0>\\", text)
