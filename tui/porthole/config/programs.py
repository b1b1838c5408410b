"""What the words of a server's command say: which files it runs, and what to call it."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path, PurePath

_SCRIPT = r"\.(py|[cm]?js|ts|sh|jar|rb|R)$"
_LAUNCHER = (
    r"python[\d.]*|node|npx|pnpm|dlx|tsx|uvx?|pipx|tool|run|exec|bunx?|deno|java|ruby|Rscript"
    r"|docker|podman|conda|micromamba|poetry|pixi|env|(ba)?sh"
)
# The options of those launchers that take the next word as their value.
_VALUED = (
    r"-[cenpvwW]|-cp|-classpath|--(class-path|from|with|python|directory|project|package|spec|env|env-file|volume|mount"
    r"|name|prefix|network|user|workdir|platform|index-url)"
)
_PROJECT_RUNNER = r"^(uv|npm|pnpm|yarn|bun|poetry|pixi|pdm|hatch|cargo|go|deno) (run|start|task)\b"
_CONTAINERS = (
    r"(docker|podman)(-compose|-remote)?|nerdctl|finch|ctr|crictl|kubectl|lxc|incus|limactl|colima"
    r"|container|apptainer|singularity|udocker|distrobox|toolbox|systemd-run|flatpak-spawn"
)
_WRAPPERS = r"env|sudo|doas|sg|su|nice|ionice|nohup|setsid|stdbuf|time|timeout|(ba|da|z|k|fi)?sh"
_NAMELESS = r"index|main|__main__|server|app|cli|run|dist|build|src|bin|lib|out|\.*"


def scripts(command: Iterable[str]) -> list[str]:
    return [word for word in command if re.search(_SCRIPT, word) and not re.match("-|.*://", word)]


def data_words(command: list[str]) -> list[str]:
    """The arguments that may name data: not the program, its scripts or a launcher's options."""
    words, launching = [], bool(command) and _is_launcher(command[0])
    for before, word in pairwise(command):
        if launching:
            # The first word that is not the launcher's own is the program.
            launching = _belongs_to_launcher(before, word)
        elif not scripts([word]):
            words.append(word.partition("=")[2] if word.startswith("-") else word)
    return words


def programs_in(command: list[str]) -> list[str]:
    """The words that may name a program: the first, or any behind env, sudo or a shell."""
    if command and re.fullmatch(_WRAPPERS, Path(command[0]).name):
        return re.split(r"""[\s;&|()'"`]+""", " ".join(command))
    return command[:1]


def runs_container(command: list[str]) -> str:
    """The container tool that the command runs, if any. Its engine is out of Porthole's reach."""
    names = (Path(word).name.lower().removesuffix(".exe") for word in programs_in(command))
    return next((name for name in names if re.fullmatch(_CONTAINERS, name)), "")


def needs_its_folder(command: list[str], folder: Path) -> bool:
    """Whether it names something by a relative path, and so runs another thing from elsewhere."""
    files = [*scripts(command), *(word for word in command[:1] if "/" in word)]
    words = [word.partition("=")[2] if word.startswith("-") else word for word in command[1:]]
    # These look for their project from the working folder.
    runs_project = re.search(_PROJECT_RUNNER, " ".join([PurePath(*command[:1]).name, *command[1:]]))
    return (
        any(re.match(r"\.\.?(/|$)", word) for word in command)
        or any(map(is_relative, files))
        or any(word and is_relative(word) and os.path.isfile(folder / word) for word in words)  # noqa: PTH113 (never raises)
        or (bool(runs_project) and not {"--directory", "--project", "--prefix"} & set(command))
        or imports_from(folder, command)
    )


def imports_from(folder: Path, command: list[str]) -> bool:
    """Whether it names a Python module of this folder, which is found only from there."""
    is_module_server = bool(command) and PurePath(command[0]).name == "porthole-module"
    pairs = pairwise(command)
    names = [word.split(".")[0] for before, word in pairs if is_module_server or before == "-m"]
    return any(
        (folder / name).is_dir() or (folder / f"{name}.py").is_file()
        for name in names
        if name.isidentifier()
    )


def is_relative(path: str) -> bool:
    return not path.startswith(("/", "~", "$"))


def name_of(command: list[str]) -> str:
    """A name for the server: its script, package or image, which says more than its launcher."""
    for before, word in pairwise(["", *command]):
        if not _belongs_to_launcher(before, word):
            parts = [re.sub(rf"{_SCRIPT}|(?<=.)[@:].*", "", part) for part in PurePath(word).parts]
            telling = [part for part in parts if not re.fullmatch(f"/|{_NAMELESS}", part)]
            return (telling or parts or ["server"])[-1]
    return PurePath(command[0]).name or "server"


def _belongs_to_launcher(before: str, word: str) -> bool:
    """Whether the word is a launcher, one of its options, or such an option's value."""
    is_option = re.match("-|.*=", word) or re.fullmatch(_VALUED, before)
    return bool(is_option) or _is_launcher(word)


def _is_launcher(program: str) -> bool:
    return bool(re.fullmatch(_LAUNCHER, PurePath(program).name))
