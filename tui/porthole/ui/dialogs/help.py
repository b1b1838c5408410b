"""Explain what has the focus, and list the keys that work there."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.widgets import Static

from porthole.models.verdicts import Verdict
from porthole.ui.dialog import Dialog, paragraph
from porthole.ui.keys import by_action, spell_key
from porthole.ui.textual_internals import bindings_of
from porthole.ui.verdicts import FAINT, MUTED, verdict_badge

# From this width, there is room for the id by which an action gets other keys.
WIDE = 115
LEGEND = {
    Verdict.STAYS: "It goes to a sealed server or model, which has no way to the network.",
    Verdict.MAY_LEAVE: "The server can reach the network.",
    Verdict.LEAVES: "It goes to another machine, or was seen to before.",
}


class HelpScreen(Dialog[None]):
    AUTO_FOCUS = "#body"
    DEFAULT_CSS = "HelpScreen #box { width: 110; }"

    def __init__(self, focused: DOMNode) -> None:
        super().__init__("Help", cancel="Close")
        self._nodes_around = focused.ancestors_with_self
        self._usable = {each.binding.id for each in focused.screen.active_bindings.values()}

    def body(self) -> ComposeResult:
        texts = (getattr(node, "HELP", None) for node in self._nodes_around)
        for text in dict.fromkeys(filter(None, texts)):
            yield paragraph(" ".join(text.split()))
        *inner, screen, app = self._nodes_around
        near = [binding for node in inner for binding in bindings_of(node)]
        near.sort(key=lambda binding: (binding.id or "").startswith("row."))
        far = [*bindings_of(screen)]
        far += [b for b in bindings_of(app) if b.priority or not screen.is_modal]
        taken = {binding.key for binding in near} - {"escape"}
        far = [binding for binding in far if binding.key not in taken]
        if screen.is_modal:
            near, far = near + far, []
        sections = {
            "Here": [binding for binding in near if binding.id in self._usable],
            "Anywhere": [binding for binding in far if binding.id in self._usable],
            "At other times": [b for b in (*near, *far) if b.id not in self._usable],
        }
        for heading, bindings in sections.items():
            if lines := list(self._key_lines(bindings)):
                yield _section(heading, lines)
        legend = [verdict_badge(it).truncate(14, pad=True) + text for it, text in LEGEND.items()]
        yield _section("Verdicts", legend)

    def _key_lines(self, bindings: list[Binding]) -> Iterator[Content]:
        has_ids = self.app.size.width >= WIDE
        for action_id, same in by_action(bindings).items():
            keys = " ".join(dict.fromkeys(spell_key(self.app, binding) for binding in same))
            yield Content.assemble(
                (f"{keys:11} ", "bold $accent"),
                f"{same[0].description:18} ",
                (same[0].tooltip.ljust(49 * has_ids), MUTED),
                (action_id * has_ids, FAINT),
            )


def _section(heading: str, lines: list[Content]) -> Static:
    text = Content("\n").join([Content.styled(heading, "bold"), *lines])
    return Static(text, classes="paragraph")
