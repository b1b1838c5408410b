"""Recognise a model's own markup, which its server has left in the text."""

import re

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_THINKING_END = re.compile(r"</think(ing)?>|\[/THINK\]")
_THINKING_START = re.compile(r"\s*(<think(ing)?>|\[THINK\])")
_END_OF_TURN = re.compile(r"(<\|(im_end|eot_id|end|endoftext|return)\|>|<end_of_turn>)\s*$")
_MARKUP = re.compile(
    r"</?(\w+:)?(tool_calls?|function_calls?|tool_response)>|<function[= ]|<invoke name="
    r"|\[TOOL_(CALLS|REQUEST)\]|<[|｜][\w▁]+[|｜]?>"
)
# A call as JSON or as Python, with nothing before it.
_BARE_CALL = re.compile(
    r'\s*(?:```\w*\s*)?\[?\s*(?:\{.{0,60}?"name":\s*"([\w-]+)"|([\w-]+)\()', re.S
)


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking and the answer. A chat template may have written the opening tag itself."""
    start, end = _THINKING_START.match(text), _THINKING_END.search(_without_code(text))
    thinking = ""
    if end or start:
        thinking = text[start.end() if start else 0 : end.start() if end else None]
        text = text[end.end() :].lstrip() if end else ""
    return thinking.strip(), _END_OF_TURN.sub("", text)


def has_markup(text: str, tools: list[str]) -> bool:
    """Whether the text holds a tool call or a special token, other than quoted as code."""
    bare = _BARE_CALL.match(text)
    return bool(_MARKUP.search(_without_code(text)) or (bare and (bare[1] or bare[2]) in tools))


def _without_code(text: str) -> str:
    return _CODE.sub(lambda code: " " * len(code[0]), text)
