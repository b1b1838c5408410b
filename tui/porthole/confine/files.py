"""Which files a confined server may read and write, and how to say that."""
# Paths stay text here: they go into a plan as they are, and this runs at every confined start.
# ruff: noqa: PTH100, PTH103, PTH110, PTH112, PTH114, PTH117, PTH118, PTH119, PTH208

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from porthole.config.files import config_folder, state_folder
from porthole.config.settings import Config, ServerConfig
from porthole.confine.inside.plan import DEVICES, Plan, allows, parent, upwards
from porthole.confine.programs import CA_VARIABLES, OwnFiles, launcher_of, nearest_entries
from porthole.errors import Unreachable
from porthole.models.servers import FileAccess

_MAC_APPS = "Library/Application Support"
# In the home folder.
CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".local/share/kwalletd"),
    *(".local/share/python_keyring", "Library/Keychains", ".netrc", ".git-credentials"),
    *(".config/git/credentials", ".config/gh", ".npmrc", ".pypirc", ".cargo/credentials.toml"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".oci", ".s3cfg", ".boto"),
    *(".config/rclone", ".vault-token", ".terraform.d/credentials.tfrc.json", ".databrickscfg"),
    *(".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", ".synapseConfig"),
    *(".config/anthropic", ".claude.json", ".claude/.credentials.json", ".codex/auth.json"),
    *(".gemini/oauth_creds.json", ".mcp-auth"),
    *(".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium"),
    *(".config/BraveSoftware", ".config/microsoft-edge", "snap/firefox", "snap/chromium"),
    *(f"{_MAC_APPS}/{name}" for name in ("Google/Chrome", "Firefox", "BraveSoftware")),
    *("Library/Safari", "Library/Cookies"),
    *(".bash_history", ".zsh_history", ".zsh_sessions", ".local/share/fish", ".python_history"),
    *(".Rhistory", ".psql_history", ".mysql_history", ".sqlite_history", ".node_repl_history"),
)
_MOVED_STORES = (
    *("GNUPGHOME", "PASSWORD_STORE_DIR", "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "KUBECONFIG", "PGPASSFILE"),
)
START_UP_FILES = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".cshrc", ".tcshrc", ".config/fish", ".ssh"),
    *(".gitconfig", ".config/git", ".Rprofile", ".Renviron", ".vimrc", ".xprofile", ".local/bin"),
    *(".config/autostart", ".config/systemd", ".config/environment.d", "Library/LaunchAgents"),
    *(".claude.json", ".claude/settings.json", ".cursor/mcp.json", ".codex/config.toml"),
    *(".gemini/settings.json", ".codeium/windsurf/mcp_config.json", ".config/opencode"),
    *(".config/zed", ".config/Claude", ".config/Code/User", f"{_MAC_APPS}/Code/User"),
    f"{_MAC_APPS}/Claude/claude_desktop_config.json",
)
# In a project's folder.
PROJECT_FILES = (
    *(".git/hooks", ".git/config", ".envrc", ".Rprofile", ".mcp.json", ".cursor/mcp.json"),
    *(".vscode/mcp.json", ".vscode/tasks.json", ".vscode/settings.json", ".zed/settings.json"),
    *(".claude/settings.json", ".claude/settings.local.json", ".gemini/settings.json"),
    *(".codex/config.toml", "opencode.json", ".git/commondir", ".git/config.worktree"),
)
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt"),
    *("/nix/store", "/snap", "/proc", "/sys", "/dev/random", "/dev/urandom"),
    *("/var/lib/ca-certificates", "/System", "/Library", "/Applications", "/private/var/db"),
    "/var/cache/fontconfig",
)
CANNOT_HIDE = "hiding them takes user namespaces, or Landlock with a supervisor for system calls"
UNTRIED = (
    "Confinement has never been tried on macOS, so only the probe at each start vouches for it."
)
_GRAPHICS = ("nvidia", "dri", "kfd", "dxg")
# Beside a file, databases keep its latest rows, and editors its old ones.
_COMPANIONS = ("{}-wal", "{}-journal", "{}.wal", "{}~", ".{}.swp", "#{}#")


def credential_stores(
    config: Config, homes: Sequence[str] = (), needed: Collection[str] = ()
) -> list[str]:
    """The real paths of the stores that exist, apart from those `needed` in the home folder."""
    homes = homes or _homes(config)
    stores = _at_home(homes, [name for name in CREDENTIALS if name not in needed], config)
    for name in _MOVED_STORES:
        stores += config.variables.get(name, "").split(os.pathsep)
    return [path for path in _present(stores) if not any(path in upwards(it) for it in homes)]


def _homes(config: Config, servers_own: str = "") -> list[str]:
    return [os.path.realpath(home) for home in {config.variables.get("HOME"), servers_own} if home]


def add_rules(plan: Plan, server: ServerConfig, config: Config) -> None:
    """Fill in what the plan's server may read and write. Its folder must exist."""
    in_homes = _homes(config, plan.environment.get("HOME", ""))
    private, links, samples = _private_paths(server, plan, in_homes)
    read, write = (
        [path for path in _listed(server, key, plan) if private.isdisjoint(upwards(path))]
        for key in ("read", "write")
    )
    launcher = launcher_of(server.command)
    caches = launcher.folders(plan.environment) if launcher else {}
    if not plan.only_hides:
        plan.environment |= caches
    plan.caches = [_made(folder) for folder in caches.values()]
    own = _own_files(plan, private) if plan.listed or private else []
    if plan.listed:
        plan.use_scratch()
        graphics = [f"/dev/{name}" for name in os.listdir("/dev") if name.startswith(_GRAPHICS)]
        plan.write = dict.fromkeys(_present([*DEVICES, *graphics, plan.scratch]), True)
        plan.read = plan.write | dict.fromkeys([*_present(_SYSTEM), *own], True)
        plan.read[f"{plan.folder}/trusted.pem"] = True
    secrets = _present(filter(os.path.isfile, [".env", *map(str, config.hidden_files)]))
    if plan.only_hides:
        credentials, protected = [], []
        secrets = [path for path in secrets if private.intersection(upwards(path))]
    else:
        credentials = credential_stores(config, in_homes, launcher.settings if launcher else ())
        projects = _projects(plan, config, write)
        protected = [*_at_home(in_homes, START_UP_FILES, config), *_under(projects, PROJECT_FILES)]
    needed = [path for path in own if private.intersection(upwards(path)[1:])]
    # A link is hidden too, unless the server's own program lies behind it.
    holders = {folder for path in needed for folder in upwards(path)}
    private |= {link for link, target in links.items() if target not in holders}
    hidden = [*credentials, *private, *secrets]
    plan.read |= dict.fromkeys(hidden, False)
    plan.write |= dict.fromkeys(_with_targets([*protected, *hidden, *links]), False)
    given = _present(filter(os.path.isabs, server.env.values()))
    needed += [path for path in given if set(credentials).intersection(upwards(path))]
    plan.read |= dict.fromkeys([*needed, *read, *write, *plan.caches], True)
    plan.write |= dict.fromkeys([*write, *plan.caches], True)
    plan.blank = [path for path in secrets if not plan.read[path]]
    plan.private = sorted(path for path in private if not plan.read[path])
    for path, files in samples.items():
        plan.private_baits[path] = next((it for it in files if not allows(plan.read, it)), path)
    plan.credentials = [*credentials, *secrets]
    plan.listable = [folder for folder in plan.listable if not allows(plan.read, folder)]
    _guard_porthole(plan, config)


def _guard_porthole(plan: Plan, config: Config) -> None:
    """Hide the state, and the files that say how servers are confined. No entry reveals these."""
    state = os.path.realpath(state_folder())
    plan.hidden_bait, plan.protected_bait = f"{state}/probe", f"{plan.cwd}/.porthole-probe"
    Path(plan.hidden_bait).touch()
    files = [str(path) for path in (config_folder() / "config.toml", config.path) if path]
    hidden = [state, *_present(filter(os.path.isfile, [] if plan.only_hides else files))]
    if search := config.search:
        # Their rules apply too, and a new file in the working folder would take their place.
        files += [str(it) for it, seen in search.stamps.items() if seen or it.parent == search.cwd]
    # PORTHOLE_HOME may hold other work.
    folder = [] if os.environ.get("PORTHOLE_HOME") else [_made(str(config_folder()))]
    for rules in (plan.read, plan.write):
        for path in [path for path in rules if path.startswith(f"{state}/")]:
            del rules[path]
    plan.read |= dict.fromkeys(hidden, False)
    plan.withheld = list(_with_targets([*hidden, *files, *folder, plan.protected_bait]))
    plan.write |= dict.fromkeys(plan.withheld, False)


def _listed(server: ServerConfig, key: str, plan: Plan) -> list[str]:
    folder = plan.cwd if plan.program else os.path.abspath(server.cwd)
    paths = [os.path.join(folder, os.path.expanduser(path)) for path in getattr(server, key) or ()]
    for path in paths:
        # For a trial it need not exist yet: that does not change what the machine can enforce.
        if plan.program and not os.path.exists(path):
            raise Unreachable(
                f"{server.name} cannot start: its `{key}` lists {os.path.normpath(path)}, which "
                "does not exist. Make it, or correct the entry."
            )
    return _present(paths)


def _private_paths(
    server: ServerConfig, plan: Plan, homes: list[str]
) -> tuple[set[str], dict[str, str], dict[str, list[str]]]:
    """The real paths to hide, the links that lead to them, and some files under each `hidden`.

    No program can run without the system's own folders, so those are left out.
    """
    shared = {"/tmp", *DEVICES, *_SYSTEM, *upwards(plan.folder)}
    shared.update(each for home in homes for each in upwards(home)[1:])
    state = os.path.realpath(state_folder())
    private: set[str] = set()
    links: dict[str, str] = {}
    samples: dict[str, list[str]] = {}
    for path in server.hidden:
        real = os.path.realpath(path)
        if state in upwards(real):
            samples[path] = []
        elif real not in shared:
            entries = list(nearest_entries(real))
            samples[path] = [each.path for each in entries if each.is_file(follow_symlinks=False)]
            targets = _present(each.path for each in entries if each.is_symlink())
            targets = [each for each in targets if not each.startswith(("/usr/", "/etc/", "/nix/"))]
            private |= {real, *targets} - shared - {*upwards(real)[1:]}
            if os.path.islink(path):
                links[os.path.join(os.path.realpath(parent(path)), os.path.basename(path))] = real
            if not os.path.isdir(real):
                names = (form.format(os.path.basename(real)) for form in _COMPANIONS)
                private.update(_under([parent(real)], names))
    return private, links, samples


def _own_files(plan: Plan, private: set[str]) -> list[str]:
    if not plan.arguments:
        return []
    own = OwnFiles(plan, private)
    plan.listable = _present(map(str, own.listable))
    if os.path.basename(plan.program).startswith("porthole-"):
        # In a checkout, the bundled servers' public data lies beside them.
        checkout = Path(__file__).parents[3]
        own.paths.update([checkout / "data"] if (checkout / "servers").is_dir() else [])
    roots = [plan.environment.get(name, "") for name in (*CA_VARIABLES, "SSL_CERT_DIR")]
    return _present([*map(str, own.paths), *roots])


def _projects(plan: Plan, config: Config, write: list[str]) -> set[str]:
    """The folders whose hooks and settings are protected."""
    named = (os.path.join(plan.cwd, word) for word in plan.arguments[1:])
    folders = {plan.cwd, *write, *filter(_is_repository, named)}
    folders.add(str(config.path.parent) if config.path else plan.cwd)
    folders.update(filter(_is_repository, upwards(plan.cwd)))
    return set(_present(filter(os.path.isdir, folders)))


def _is_repository(folder: str) -> bool:
    return os.path.isdir(f"{folder}/.git")


def _at_home(homes: Sequence[str], names: Sequence[str], config: Config) -> list[str]:
    """Each name in each home folder, and also where an XDG variable has moved it."""
    paths = _under(homes, names)
    for variable, usual in (("XDG_CONFIG_HOME", ".config/"), ("XDG_DATA_HOME", ".local/share/")):
        if os.path.isabs(folder := config.variables.get(variable, "")):
            moved = [name.removeprefix(usual) for name in names if name.startswith(usual)]
            paths += _under([os.path.normpath(folder)], moved)
    return paths


def _under(folders: Iterable[str], names: Iterable[str]) -> list[str]:
    return [os.path.join(folder, name) for name in names for folder in folders]


def _present(paths: Iterable[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def _with_targets(paths: list[str]) -> Iterator[str]:
    """Each path, and where it leads if it is a link or lies behind one."""
    folders = {folder: os.path.realpath(folder) for folder in set(map(parent, paths))}
    for path in paths:
        yield from {path, os.path.join(folders[parent(path)], os.path.basename(path))}
        if os.path.islink(path):
            yield os.path.realpath(path)


def _made(folder: str) -> str:
    """A rule can only be given to a folder that exists."""
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return os.path.realpath(folder)


def enforced(server: ServerConfig, plan: Plan, guarded: str, hidden: list[str]) -> FileAccess:
    """What the probe found: `guarded` is `all`, `present`, or empty."""
    # Mounts alone are checked before each message, which takes a server on standard input.
    private = tuple(hidden) if guarded == "all" or (guarded and not plan.port) else ()
    read = write = None
    sentences = []
    if plan.listed:
        read, write = tuple(server.read or ()), tuple(server.write or ())
        readable = ", ".join(dict.fromkeys([*read, *write, "its own program"]))
        writable = " and ".join(filter(None, [", ".join(write), "a scratch folder"]))
        sentences.append(f"It reads only {readable} and the system's files.")
        sentences.append(f"It writes only to {writable}.")
    if private:
        sentences.append(f"This private data is hidden from it: {', '.join(private)}.")
    if exposed := [path for path in server.hidden if path not in private]:
        sentences.append(f"This private data cannot be hidden from it: {', '.join(exposed)}.")
    if guarded and plan.only_hides:
        sentences.append("It can read and change your other files, but not Porthole's settings.")
    elif guarded:
        sentences.append("Credentials and Porthole's own files are hidden from it.")
        but = "" if guarded == "all" else ", but this machine cannot stop it making new ones"
        sentences.append(f"It cannot change start-up files{but}.")
        if read is None:
            sentences.append("It can read and change all your other files.")
    elif read is None:
        sentences.append(f"It can read and change all your files: {CANNOT_HIDE}.")
    if plan.sandbox:
        sentences.append(UNTRIED)
    is_guarded = bool(guarded) and not plan.only_hides
    return FileAccess(is_guarded, is_guarded, read, write, " ".join(sentences), private)
