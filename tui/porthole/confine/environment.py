"""The environment that a server gets: a small base, its own `env`, and the way to the proxy."""

import os
from collections.abc import Mapping
from pathlib import Path

from porthole.config.programs import runs_container
from porthole.config.settings import ServerConfig

CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_BASE = {
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
    *("LD_LIBRARY_PATH", "JAVA_HOME", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"),
    *("SSL_CERT_DIR", *CA_VARIABLES),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
}
_FOR_CONTAINERS = {
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    "CONTAINER_HOST",
}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def server_environment(server: ServerConfig, variables: Mapping[str, str]) -> dict[str, str]:
    names = _BASE | _FOR_CONTAINERS if runs_container(server.command) else _BASE
    base = {
        name: value
        for name, value in variables.items()
        if name in names or name.startswith("LC_") or name.lower() in _PROXIES
    }
    # Rich would wrap a traceback in mid-word, and a secret that is split is not recognised.
    defaults = {"PATH": os.environ.get("PATH", os.defpath), "COLUMNS": "400"}
    return {**defaults, **base, **server.env}


def without_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """A confined server has no use for the user's proxy, whose address may hold a password."""
    return {name: value for name, value in environment.items() if name.lower() not in _PROXIES}


def proxy_variables(port: int, trusted: Path | None) -> dict[str, str]:
    variables = {"NODE_USE_ENV_PROXY": "1"}
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        variables[name] = f"http://127.0.0.1:{port}"
    if trusted:
        # uv reads SSL_CERT_FILE only with native TLS.
        variables |= dict.fromkeys(CA_VARIABLES, str(trusted)) | {"UV_NATIVE_TLS": "1"}
    return variables
