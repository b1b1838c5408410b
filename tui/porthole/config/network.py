"""The one reading of host names, and of proxy and certificate variables."""

import ipaddress
import re
import socket
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from porthole.errors import UsageError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
PORTS = {"http": 80, "https": 443}
HOST_NAME = r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*"
# Other programs' variables. Their files add to the trusted roots, and a stale one is ignored.
_EXTRA_ROOTS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")
# Python's own setting names no file in some builds.
_SYSTEM_ROOTS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
)


def address_in(host: str) -> Address | None:
    """The IP address that a host spells, in any way that resolvers accept, such as 0x7f.1."""
    with suppress(OSError, ValueError):
        if ":" in host:
            address = ipaddress.IPv6Address(host.partition("%")[0])
            return address.ipv4_mapped or address
        if re.fullmatch(HOST_NAME, host):
            return ipaddress.IPv4Address(socket.inet_aton(host))
    return None


def canonical(host: str) -> str:
    name = host.lower().strip("[]").removesuffix(".")
    return str(address_in(name) or name)


def host_and_port(url: str) -> tuple[str, int]:
    """The host is `canonical`. It is empty, and the port 0, if the URL cannot be read."""
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname:
            return canonical(parts.hostname), parts.port or PORTS.get(parts.scheme, 80)
    return "", 0


def is_localhost(host: str) -> bool:
    return host == "localhost" or host.endswith(".localhost")


def is_this_machine(host: str) -> bool:
    address = address_in(host)
    return address.is_loopback if address else is_localhost(host)


def proxy_for(
    variables: Mapping[str, str], scheme: str, host: str, port: int
) -> SplitResult | None:
    """The user's proxy for an address. One that cannot be used is an error, and never bypassed."""
    exceptions = variables.get("no_proxy") or variables.get("NO_PROXY", "")
    if any(_covers(each, host.lower(), port) for each in re.findall(r"[^\s,;]+", exceptions)):
        return None
    for name in (f"{scheme}_proxy", "all_proxy"):
        name = name if name in variables else name.upper()
        if address := variables.get(name, "").strip():
            with suppress(ValueError):
                proxy = urlsplit(address if "://" in address else f"http://{address}")
                known = proxy.scheme in (*PORTS, "socks5", "socks5h")
                if known and proxy.hostname and proxy.port != 0:
                    return proxy
            raise UsageError(f"{name} cannot be used: it is no http, https or socks5 address.")
    if sys.platform == "darwin":
        from urllib.request import getproxies

        if system := getproxies().get(scheme):
            return urlsplit(system)
    return None


def _covers(exception: str, host: str, port: int) -> bool:
    """Whether an item of NO_PROXY is `*`, the host, a domain above it, or a range that holds it."""
    name = exception.lower().rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", name):
        name = with_port[1] if with_port[2] == str(port) else ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name.strip("[]"), strict=False)
    return name == "*" or f".{host.rstrip('.')}".endswith(f".{name.lstrip('*').strip('.')}")


def root_files(variables: Mapping[str, str]) -> list[Path]:
    """The files of trusted certificates. SSL_CERT_FILE replaces the system's, as in OpenSSL."""
    places = (ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_ROOTS)
    system = next((place for place in places if Path(place).is_file()), "")
    names = [variables.get("SSL_CERT_FILE") or system, *map(variables.get, _EXTRA_ROOTS)]
    return [Path(name) for name in dict.fromkeys(names) if name]


def tls_context(variables: Mapping[str, str]) -> ssl.SSLContext:
    """It reads files, so make it off the event loop."""
    context, replaced = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), variables.get("SSL_CERT_FILE")
    if sys.platform == "darwin" and not replaced:
        # The system's roots are in its keychain.
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in root_files(variables):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            if replaced and path == Path(replaced):
                raise UsageError(f"SSL_CERT_FILE cannot be used: {error.strerror}.") from None
    system = "" if replaced else ssl.get_default_verify_paths().openssl_capath
    for folder in filter(None, (variables.get("SSL_CERT_DIR") or system).split(":")):
        context.load_verify_locations(capath=folder)
    return context


def client_options(
    variables: Mapping[str, str], url: str, *, direct: bool = False
) -> dict[str, Any]:
    """What an httpx client or transport needs to reach `url`. Loopback never takes a proxy."""
    import httpx2

    scheme, (host, port) = urlsplit(url).scheme, host_and_port(url)
    proxy = None if direct or is_this_machine(host) else proxy_for(variables, scheme, host, port)
    tls_proxy = proxy is not None and proxy.scheme == "https"
    # Without TLS, no certificate is loaded, and so none is trusted.
    needed = scheme == "https" or tls_proxy
    context = tls_context(variables) if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    via = proxy and httpx2.Proxy(proxy.geturl(), ssl_context=context if tls_proxy else None)
    return {"proxy": via, "verify": context, "trust_env": False}


def certificate_problem(error: BaseException | None) -> str:
    """What to tell the user, if the cause of an error is a certificate that was refused."""
    while not isinstance(error, ssl.SSLCertVerificationError):
        if not error:
            return ""
        error = error.__cause__ or error.__context__
    return (
        f"its certificate is not trusted ({getattr(error, 'verify_message', error)}). If your"
        " organisation issued it, name the authority's file in SSL_CERT_FILE or REQUESTS_CA_BUNDLE"
    )
