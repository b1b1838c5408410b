"""MOVING: import these from `porthole.ui.dialog`."""

from porthole.ui.dialog import ConfirmScreen, Dialog, paragraph

__all__ = ["ConfirmScreen", "Dialog", "paragraph"]
