"""The model that `command` under [agent] starts: with no way out, and once for a workspace."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from porthole.config.settings import AgentSettings, Config, ServerConfig
from porthole.config.variables import expand_agent
from porthole.errors import Unreachable
from porthole.models.servers import Reach
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.confine.launch import Process

_KEPT_BYTES = 16_384
_LAST_LINES = 8
# What model servers read to find their files and their GPU.
_PASSED = r"(OLLAMA|LLAMA_ARG|GGML|CUDA|ROCR|HIP|HSA|OMP)_|(LLAMA_CACHE|HF_HOME|HF_HUB_CACHE)$"
# Where `ollama pull` puts models when Ollama runs as a service.
_OLLAMA_FOLDERS = (
    "/usr/share/ollama/.ollama/models",
    "/var/lib/ollama/.ollama/models",
    "/var/lib/ollama",
    "/var/snap/ollama/common/models",
)
# Returns when the server, at this socket or else at its address, has loaded its model.
Loaded = Callable[[str | None], Awaitable[None]]


class LocalModel:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._starting = secrets, asyncio.Lock()
        self._entry: ServerConfig | None = None
        self._process: Process | None = None
        self._tasks: list[asyncio.Task[object]] = []
        self._output = b""

    async def ready(self, config: Config, loaded: Loaded) -> str | None:
        """Start it, unless it runs with these settings already. Returns its socket, if any."""
        agent = expand_agent(config)
        entry = ServerConfig("model", agent.command, url=agent.base_url, network=Reach.SEALED)
        entry.start_timeout, entry.env = agent.start_timeout, _environment(agent, config)
        async with self._starting:
            if entry != self._entry or self._tasks[0].done():
                await self._start(entry, config, loaded)
            assert self._entry and self._process, "it stays only once it is started and probed"
            return self._process.socket_path

    async def _start(self, entry: ServerConfig, config: Config, loaded: Loaded) -> None:
        """Returns once it can answer. `launch` refuses to start it unless it is sealed."""
        from porthole.confine.launch import launch

        await self.stop()
        process = self._process = await launch(entry, config)
        work = (process.wait(), self._keep(process.stdout), self._keep(process.stderr))
        self._tasks, self._output = [asyncio.create_task(each) for each in work], b""
        try:
            async with asyncio.timeout(entry.start_timeout):
                await process.listening()
                await loaded(process.socket_path)
            self._entry = entry
        except (TimeoutError, ConnectionError):
            await asyncio.wait(self._tasks, timeout=1)
            raise Unreachable(self._secrets.redact(self._failure(entry, process))) from None
        finally:
            if self._entry is None:
                await asyncio.shield(self.stop())

    async def stop(self) -> None:
        process, tasks = self._process, self._tasks
        self._entry, self._process, self._tasks = None, None, []
        if process:
            await process.stop()
        for task in tasks:
            task.cancel()

    async def _keep(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(_KEPT_BYTES):
            self._output = (self._output + chunk)[-_KEPT_BYTES:]
            # A full buffer never makes `read` wait, and others need their turn.
            await asyncio.sleep(0)

    def _failure(self, entry: ServerConfig, process: "Process") -> str:
        what = f"did not answer at {entry.url} in {entry.start_timeout:g} s (start_timeout)"
        if self._tasks[0].done():
            what = f"exited with status {self._tasks[0].result()}"
        lines = list(filter(str.strip, self._output.decode(errors="replace").splitlines()))
        last = "".join(f"\n  {line[:500]}" for line in lines[-_LAST_LINES:])
        ending = f" Its last lines:{last}" if last else ""
        text = f"The local model ({entry.command[0]}) {what}.{ending}"
        return f"{text}\n{process.explain(last)}".strip()


def _environment(agent: AgentSettings, config: Config) -> dict[str, str]:
    """The user's settings for model servers. Ollama is told its port, and where the model is."""
    env = {name: value for name, value in config.variables.items() if re.match(_PASSED, name)}
    # Another Ollama may share the folder, and this one must not delete its unfinished downloads.
    env |= {"OLLAMA_HOST": urlsplit(agent.base_url).netloc, "OLLAMA_NOPRUNE": "1"}
    name, _, tag = agent.model.partition(":")
    owner = ["registry.ollama.ai", "library"][: max(2 - name.count("/"), 0)]
    manifest = Path("manifests", *owner, name, tag or "latest")
    for folder in (f"{config.variables.get('HOME', '')}/.ollama/models", *_OLLAMA_FOLDERS):
        if os.access(folder / manifest, os.R_OK):
            return {"OLLAMA_MODELS": folder} | env
    return env
