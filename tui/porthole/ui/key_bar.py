"""The bottom row: the keys that apply now, nearest widget first."""

from textual.binding import Binding
from textual.content import Content

from porthole.ui.keys import by_action
from porthole.ui.pane import Clickable, clickable
from porthole.ui.rows import spread

ALWAYS = ("palette.open", "help.show", "app.quit")


class KeyBar(Clickable):
    DEFAULT_CSS = "KeyBar { split: bottom; height: 1; padding: 0 1; background: $surface; }"
    # The ids of actions that come first, wherever they are bound.
    leading: tuple[str, ...] = ()
    # What the call's key does with the entry that is open.
    verb = "Call"

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        active = self.screen.active_bindings.values()
        usable = by_action(each.binding for each in active if each.enabled)
        first_keys = {name: bindings[0] for name, bindings in usable.items()}
        gap = Content("  ")
        fixed = gap.join(self._hint(first_keys[name]) for name in ALWAYS if name in first_keys)
        room = self.size.width - fixed.cell_length
        hints = []
        shown = [first_keys.pop(name) for name in self.leading if name in first_keys]
        shown += [b for b in first_keys.values() if b.show and not self._is_typed(b)]
        for hint in map(self._hint, shown):
            room -= hint.cell_length + gap.cell_length
            if room >= 0:
                hints.append(hint)
        return spread(gap.join(hints), fixed, self.size.width)

    def _is_typed(self, binding: Binding) -> bool:
        """Whether the focused field would take the key as text."""
        focused, key = self.screen.focused, self.app.get_key_display(binding)
        is_character = len(key) == 1 and key.isascii()
        return is_character and focused is not None and focused.check_consume_key(binding.key, key)

    def _hint(self, binding: Binding) -> Content:
        key = self.app.get_key_display(binding)
        name = self.verb if binding.id == "call.send" else binding.description
        hint = Content.assemble((key, "bold $accent"), f" {name}")
        return clickable(hint, f"app.simulate_key({binding.key!r})")
