"""Index large private results in a process of its own, so that no call and no screen waits."""

import fcntl
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from porthole.calls.memory import StoredMemory
from porthole.secrets import Secrets
from porthole.store.store import Store


def start(store: Path) -> None:
    """Start it, unless it runs. It outlives this process, and ends when the queue is empty."""
    # Without it, results stay in the queue, where they are still searched.
    with suppress(OSError), Path(f"{store}-indexer").open("a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, store.absolute()],
            stdin=lock,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )


if __name__ == "__main__" and Path(sys.argv[1]).exists():
    with closing(Store(Path(sys.argv[1]), Secrets())) as opened:
        StoredMemory(opened).index_all()
