"""Assess a call: rewrite its arguments, give each leaf a verdict and flags, and decide."""

import json
from collections.abc import Collection
from typing import Protocol

from porthole.config.settings import Config, ServerConfig
from porthole.errors import Stopped
from porthole.gate.decisions import decide
from porthole.gate.destinations import route, still_reachable
from porthole.gate.flags import flag_leaves
from porthole.gate.grants import Grants
from porthole.gate.rules import check_patterns, rewritten
from porthole.models.calls import Call, Kind
from porthole.models.plain import Json, JsonObject, Parts, leaves, spell
from porthole.models.servers import Reach, ServerState
from porthole.models.verdicts import Assessment, Decision, Leaf, Origin, Verdict
from porthole.secrets import Secrets

MAX_CHARACTERS = 16_000_000
MAX_LEAVES = 200_000
MAX_DEPTH = 64


class Memory(Protocol):
    def origins(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        """For each token that a stored private result holds, where it came from."""

    def evidence(self, identity: str, tool: str) -> dict[str, list[str]]:
        """For each general path, the hosts that its value was seen going to."""


class Gate:
    """Patterns are compiled at the first assessment, which raises UsageError for a bad one."""

    def __init__(self, config: Config, secrets: Secrets, memory: Memory) -> None:
        self._config = config
        self._secrets = secrets
        self._memory = memory

    def assess(
        self,
        call: Call,
        state: ServerState,
        server: ServerConfig,
        grants: Grants,
        *,
        arguments: JsonObject | None = None,
    ) -> Assessment:
        config = self._config
        check_patterns(config)
        asked = sent = call.arguments if arguments is None else arguments
        size = _checked_size(asked)
        if call.kind in (Kind.TOOL, Kind.PROMPT):
            sent = rewritten(asked, config.rewrites, call.server, call.name, size)
        verdict, to, destination = route(state.reach, server, config)
        placed = _leaves(sent, verdict, to)
        if sent is not asked:
            _checked_size(sent)
            for (_, leaf), (_, before) in zip(placed, leaves(asked), strict=True):
                if isinstance(before, str) and before != leaf.text:
                    leaf.original = before
        look_up = None if verdict is Verdict.STAYS else self._memory.origins
        concerns = flag_leaves(placed, config.rules, self._secrets, look_up, call.server)
        if state.reach not in (Reach.SEALED, Reach.REMOTE) and placed:
            self._apply_evidence(placed, call, state, server)
            verdict = Verdict.LEAVES if any(leaf.seen for _, leaf in placed) else verdict
        shown = [leaf for _, leaf in placed]
        assessment = Assessment(sent, shown, verdict, destination, Decision.ASK)
        decide(assessment, concerns, call, state, server, grants, config.servers)
        return assessment

    def assess_outbound(self, call: Call, destination: str) -> Assessment:
        """For a sampling request or a held result, on its way to a model."""
        check_patterns(self._config)
        shown = call.arguments
        try:
            _checked_size(shown)
        except Stopped:
            if call.kind is not Kind.RESULT:
                raise
            # The user did not choose a result's size, so a large one is shown in fewer pieces.
            shown = {key: _text(value) for key, value in shown.items()}
        placed = _leaves(shown, Verdict.LEAVES, [destination])
        look_up = None if call.kind is Kind.RESULT else self._memory.origins
        concerns = flag_leaves(placed, self._config.rules, self._secrets, look_up, "")
        reason = f"{call.server} asks to send this to {destination}."
        if call.kind is Kind.RESULT:
            reason = f'{call.server} has to_model = "ask", and this result goes to {destination}.'
        return Assessment(
            call.arguments,
            [leaf for _, leaf in placed],
            Verdict.LEAVES,
            destination,
            Decision.DENY if concerns.denials else Decision.ASK,
            list(concerns.denials.values()) or [reason, *concerns.questions.values()],
        )

    def _apply_evidence(
        self, placed: list[tuple[Parts, Leaf]], call: Call, state: ServerState, server: ServerConfig
    ) -> None:
        if evidence := self._memory.evidence(server.identity, call.name):
            from porthole.gate.evidence import general_path

            hosts = {
                path: still_reachable(to, state.reach, server) for path, to in evidence.items()
            }
            for parts, leaf in placed:
                if seen := hosts.get(general_path(parts)):
                    leaf.verdict, leaf.to, leaf.seen = Verdict.LEAVES, seen, True


def _leaves(arguments: JsonObject, verdict: Verdict, to: list[str]) -> list[tuple[Parts, Leaf]]:
    return [
        (parts, Leaf(spell(parts), _text(value), verdict, to)) for parts, value in leaves(arguments)
    ]


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _checked_size(arguments: JsonObject) -> int:
    """The characters in every leaf and its path. Raises Stopped past a limit."""
    size = count = 0
    stack: list[tuple[Json, int, int]] = [(arguments, 0, 0)]
    while stack:
        value, depth, path = stack.pop()
        if value and isinstance(value, dict | list):
            count += len(value) - 1
            if count >= MAX_LEAVES:
                raise _refusal(f"hold more than {MAX_LEAVES:,} values")
            if depth == MAX_DEPTH:
                raise _refusal(f"are nested more than {MAX_DEPTH} levels deep")
            if isinstance(value, dict):
                stack += [(item, depth + 1, path + len(key)) for key, item in value.items()]
            else:
                stack += [(item, depth + 1, path + 3) for item in value]
        else:
            size += path + (len(value) if isinstance(value, str) else 8)
            if size > MAX_CHARACTERS:
                raise _refusal(f"hold more than {MAX_CHARACTERS:,} characters")
    return size


def _refusal(problem: str) -> Stopped:
    return Stopped(f"The arguments {problem}, which is too much to check. Nothing was sent.")
