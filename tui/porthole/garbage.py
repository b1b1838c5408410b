"""When Python's garbage collector runs. Start-up and imports make many objects and free few."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Whether this process keeps what it has loaded until it ends. A test's process does not.
_is_lasting = False


def relax() -> None:
    """Collect less often, for the rest of the process."""
    gc.set_threshold(50_000)


def pause() -> None:
    """Collect nothing until `settle`."""
    global _is_lasting
    _is_lasting = True
    gc.disable()


def settle() -> None:
    """After `pause`: collect again, but never examine what exists now, which would stall a key."""
    if _is_lasting:
        gc.freeze()
        gc.enable()


@contextmanager
def paused() -> Iterator[None]:
    """Collect nothing during a heavy import, and spare its objects the next collection."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.freeze()
            if not _is_lasting:
                # They go to the oldest generation, without the pause of examining them.
                gc.unfreeze()
            gc.enable()
