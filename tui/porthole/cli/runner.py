"""Run one command, in this process or for a client of the background process."""

import asyncio
import logging
import os
import signal
import threading
from argparse import Namespace
from contextlib import AsyncExitStack, nullcontext
from functools import cache, partial
from pathlib import Path

from porthole.cli import terminal
from porthole.cli.arguments import read_inputs
from porthole.cli.console import Console
from porthole.cli.context import Context, attach, is_quiet
from porthole.cli.options import COMMANDS
from porthole.cli.parser import config_for
from porthole.errors import ExitCode
from porthole.events import Event, Logged, WireSeen
from porthole.workspace.workspace import Workspace

# After a signal, how long an orderly end may take. Servers end with this process either way.
_ENDING_SECONDS = 8
# How long Ctrl+Z waits for the store.
_SUSPEND_SECONDS = 3
# A server's last lines may come just after its answer, and logs are passed on in batches.
_LAST_LINES_SECONDS = 0.15


async def run_command(context: Context) -> int:
    """A command that returns no exit status is done."""
    args, command = context.args, COMMANDS[context.args.command].function
    await read_inputs(context)
    with nullcontext() if is_quiet(args) else context.console.counting():
        if not (getattr(args, "logs", False) or getattr(args, "wire", False)):
            return await command(context) or ExitCode.DONE
        with context.workspace.events.listening(partial(_trace, context)):
            status = await command(context) or ExitCode.DONE
            await asyncio.sleep(_LAST_LINES_SECONDS)
    return status


def run_here(args: Namespace) -> int:
    # Libraries log with tracebacks. What matters to the user reaches them as errors and notices.
    logging.getLogger().addHandler(logging.NullHandler())
    # Not asyncio.run: it would wait for a thread that waits for input, or is still importing.
    return asyncio.new_event_loop().run_until_complete(_run(args))


def cancel_on_signals() -> None:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
            continue  # Under nohup.
        loop.add_signal_handler(number, task.cancel)
        # The loop still hears of it, unless it is stuck on a pipe that nobody reads.
        signal.signal(number, lambda *_: signal.alarm(_ENDING_SECONDS))


async def _run(args: Namespace) -> int:
    cancel_on_signals()
    config = config_for(args)
    console = Console(terminal.traits(), terminal.write, _read_line, _read_file)
    stack = AsyncExitStack()

    @cache
    def open_workspace() -> Workspace:
        workspace = Workspace(config)
        attach(console, workspace, args)
        stack.push_async_exit(workspace)
        signal.signal(signal.SIGTSTP, lambda *_: _suspend(workspace))
        return workspace

    try:
        async with stack:
            return await run_command(Context(args, console, Path.cwd(), config, open_workspace))
    except asyncio.CancelledError:
        console.note("Stopped.")
        return ExitCode.INTERRUPTED


def _suspend(workspace: Workspace) -> None:
    """Ctrl+Z waits for the end of a write, so that no other command waits for this one."""
    first = threading.Lock()

    def stop() -> None:
        if first.acquire(blocking=False):
            signal.raise_signal(signal.SIGSTOP)

    def stop_when_idle() -> None:
        with workspace.records.idle():
            stop()

    # On threads, since this one may be in that write, or stuck on a pager that has stopped too.
    threading.Thread(target=stop_when_idle).start()
    threading.Timer(_SUSPEND_SECONDS, stop).start()


async def _read_line(prompt: bytes, typing: terminal.Typing) -> bytes:
    if not os.isatty(0):
        return await asyncio.to_thread(terminal.piped_line)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    with terminal.prompting(prompt, typing):
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
        return terminal.typed_line()


async def _read_file(path: str) -> bytes:
    return await asyncio.to_thread(terminal.file_bytes, path)


def _trace(context: Context, event: Event) -> None:
    """Show the server's log for --logs, and its messages for --wire, on standard error."""
    args, note = context.args, context.console.note
    # The background process may be serving other commands too.
    only = getattr(args, "server", None)
    if args.logs and isinstance(event, Logged) and only in (None, event.server):
        for line in event.lines:
            note(f"{event.server} {f'{line.source} {line.level}'.strip()} │ {line.text}")
    elif args.wire and isinstance(event, WireSeen) and only in (None, event.message.server):
        message = event.message
        took = "" if message.seconds is None else f" ({message.seconds * 1000:.0f} ms)"
        note(f"{message.server} {'→' if message.outgoing else '←'} {message.text}{took}")
