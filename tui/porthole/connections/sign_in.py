"""Sign in to a server with OAuth, keep its tokens, and send and refresh them."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs, urlsplit

import httpx2
from mcp.client import oauth
from mcp.client.oauth import FileOAuthStore, OAuthError, StoreKey

from porthole.config.files import state_folder
from porthole.config.settings import OAuthSettings, ServerConfig
from porthole.connections.errors import NeedsLogin
from porthole.connections.http_client import sign_in_client
from porthole.connections.http_log import HttpLog
from porthole.connections.logs import ServerLogs
from porthole.errors import PortholeError, Unreachable, UsageError
from porthole.models.plain import leaves
from porthole.secrets import Secrets

_SERVICE = "porthole"
_IN_KEYRING = "keyring:"
_SECRET_MEMBERS = ("access_token", "refresh_token", "id_token", "client_secret")
_KEY_HINT = "If the server takes an API key instead, put that in `headers`."
WAIT_SECONDS = 600
_PAGE = "Porthole has the answer. You can close this tab."
_ASSERTION_SECONDS = 300


class TokenStore:
    """Keeps sign-ins in the system keyring, or else in an owner-only file.

    A keyring has no atomic update, which two processes need in order to share a refresh token that
    works once. So the file decides: it holds either a value or the name of a keyring entry, and an
    entry never changes. A server that needs no sign-in thus never unlocks the keyring.
    """

    def __init__(self, server: str, secrets: Secrets) -> None:
        self.file = FileOAuthStore(state_folder(), encryption_key=None)
        self._server, self._secrets = server, secrets
        self._values: dict[str, str] = {}

    async def get(self, key: StoreKey, /) -> str | None:
        return (await self._read(key))[1]

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        old, current = await self._read(key)
        if current != expected:
            return False
        new = value
        if value is not None:
            self._learn(value)
            # What expires is a sign-in under way, and only the file can expire it.
            if ttl is None:
                await _ask_keyring("set", entry := _IN_KEYRING + os.urandom(12).hex(), value)
                new = entry if await _ask_keyring("get", entry) == value else value
        stored = await self.file.compare_and_set(key, old, new, ttl)
        unused = old if stored else new
        if unused and unused.startswith(_IN_KEYRING):
            await _ask_keyring("delete", unused)
        return stored

    async def _read(self, key: StoreKey) -> tuple[str | None, str | None]:
        """What the file holds, and the value that this stands for."""
        held = await self.file.get(key)
        while held and held not in self._values:
            if value := await _ask_keyring("get", held) if held.startswith(_IN_KEYRING) else held:
                self._learn(value)
                self._values[held] = value
            elif held == (held := await self.file.get(key)):
                # The entry is gone, and not because another process has just replaced it.
                break
        return held, self._values.get(held or "")

    def _learn(self, value: str) -> None:
        for parts, leaf in leaves(json.loads(value)):
            if parts[-1] in _SECRET_MEMBERS and isinstance(leaf, str):
                self._secrets.add(f"{self._server}.{parts[-1]}", leaf)


async def _ask_keyring(action: str, *arguments: str) -> str | None:
    def ask() -> str | None:
        import keyring

        # Each backend has errors of its own, for being absent, locked, or too small for a value.
        with suppress(Exception):
            return cast(str | None, getattr(keyring, f"{action}_password")(_SERVICE, *arguments))
        return None

    return await asyncio.to_thread(ask)


def has_own_credentials(server: ServerConfig) -> bool:
    return "authorization" in map(str.lower, server.headers) or "@" in urlsplit(server.url).netloc


class SignIn(httpx2.Auth):
    """Sends a server its access token and refreshes it. It never opens a login page."""

    def __init__(
        self, server: ServerConfig, secrets: Secrets, logs: ServerLogs, variables: Mapping[str, str]
    ) -> None:
        self.settings = settings = server.oauth or OAuthSettings()
        self.log = HttpLog(logs, "sign-in")
        self.needs_person = settings.grant == "authorization_code"
        self._server, self._url = server, server.url
        self._new_client = partial(sign_in_client, self.log, variables)
        self._sign = _signer(server.name, settings) if settings.private_key else None
        # What client credentials are used to ask for. None until the server has wanted a token.
        self._scopes: list[str] | None = None
        if not self.needs_person and not (
            settings.client_id and (settings.client_secret or self._sign)
        ):
            raise UsageError(
                f"The client credentials of {server.name} need `oauth.client_id`, and "
                "`oauth.client_secret` or `oauth.private_key`."
            )
        self._store = TokenStore(server.name, secrets)
        try:
            app = oauth.OAuthApp(
                "Porthole",
                store=self._store,
                client_metadata_url=self.settings.client_metadata_url or None,
                server_settings=self._server_settings,
                http_client_factory=self._new_client,
            )
        except ValueError as error:
            raise UsageError(f"The `oauth` settings of {server.name} are wrong: {error}.") from None
        self.user = app.auth(server.url, user_id="local")

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        try:
            if not self.needs_person and self._scopes is None:
                challenge = oauth.Challenge.from_response((yield request), self._url)
                if not challenge:
                    return
                self._scopes = await self.bind_client(challenge)
            # The SDK signs for the server's own URL, which a redirect or an SSE endpoint is not.
            # Both stay within its origin, and get the token through the shared headers.
            signed = httpx2.Request(request.method, self._url)
            signed.headers = request.headers
            async with aclosing(self.user.async_auth_flow(signed)) as flow:
                await anext(flow)
                while True:
                    await flow.asend((yield request))
        except StopAsyncIteration:
            return
        except OAuthError as error:
            # The sign-in may well be another command, and has to ask for the missing scopes.
            if isinstance(error, oauth.AuthorizationRequiredError) and error.challenge:
                key, file, noted = self._key("challenge"), self._store.file, error.challenge
                await file.compare_and_set(key, await file.get(key), noted.model_dump_json(), None)
            raise explain(self._server, error) from None

    async def challenge(self) -> oauth.Challenge | None:
        """The server's last refusal."""
        noted = await self._store.file.get(self._key("challenge"))
        return oauth.Challenge.model_validate_json(noted) if noted else None

    async def bind_client(self, challenge: oauth.Challenge | None) -> list[str]:
        """Tie a pre-registered client to its first issuer, so its secret never goes to another.

        Returns the scopes that the server suggests.
        """
        context = oauth.StepContext(
            server_url=self._url,
            settings=oauth.ServerSettings(issuer=self.settings.issuer or None),
            http_client_factory=self._new_client,
            challenge=challenge,
        )
        found = await oauth.OAuthSteps().discover(context)
        issuer = found.authorization_server.issuer
        await self._store.file.compare_and_set(self._key("issuer"), None, issuer, None)
        return list((challenge and challenge.scopes) or found.scopes)

    async def _server_settings(self, context: oauth.AuthContext) -> oauth.ServerSettings:
        settings, client = self.settings, None
        if settings.client_id and (
            issuer := settings.issuer or await self._store.file.get(self._key("issuer"))
        ):
            client = oauth.RegisteredClient(
                issuer=issuer,
                client_id=settings.client_id,
                client_secret=None if self._sign else settings.client_secret or None,
                assertion_provider=self._sign,
            )
        return oauth.ServerSettings(
            client=client,
            issuer=settings.issuer or None,
            grant=None if self.needs_person else oauth.client_credentials,
            scopes=settings.scope.split() or self._scopes,
            allow_fixed_redirect_uri=bool(settings.client_id),
        )

    def _key(self, kind: str) -> oauth.StoreKey:
        return oauth.StoreKey(kind=kind, id=f"{self._url} {self.settings.client_id}")


def _signer(server: str, settings: OAuthSettings) -> oauth.AssertionProvider:
    """What proves the client's identity with its private key, as RFC 7523 says."""
    import jwt
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(Path(settings.private_key).read_bytes(), password=None)
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not an unencrypted PEM key"
        raise UsageError(f"The `oauth.private_key` of {server} cannot be used: {cause}.") from None
    if isinstance(key, ec.EllipticCurvePrivateKey):
        algorithm = f"ES{min(key.key_size, 512)}"
    elif isinstance(key, rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey):
        algorithm = "RS256" if isinstance(key, rsa.RSAPrivateKey) else "EdDSA"
    else:
        raise UsageError(f"The `oauth.private_key` of {server} is not an RSA, EC or Ed25519 key.")

    async def sign(audience: str) -> str:
        now, id = int(time.time()), settings.client_id
        claims = {"iss": id, "sub": id, "aud": audience, "jti": os.urandom(16).hex()}
        return jwt.encode(claims | {"iat": now, "exp": now + _ASSERTION_SECONDS}, key, algorithm)

    return sign


def explain(entry: ServerConfig, error: oauth.OAuthError) -> PortholeError:
    """A failed sign-in, in words that name the next step."""
    server, settings = entry.name, entry.oauth or OAuthSettings()
    if isinstance(error, oauth.AuthorizationRequiredError):
        if settings.grant == "client_credentials":
            return Unreachable(f"{server} refused the token of its client credentials.")
        if error.reason == "insufficient_scope":
            return NeedsLogin(server, "needs more permissions than you granted it")
        return NeedsLogin(server)
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return UsageError(
            f"{error.issuer} does not register clients by itself. Register Porthole there with the "
            f"redirect URI http://{settings.redirect_host}:PORT/callback, then set "
            "`oauth.client_id`, `oauth.port` "
            f"and any `oauth.client_secret` in the entry of {server}. {_KEY_HINT}"
        )
    if error.reason == "scope_excluded":
        return Unreachable(f"{server} needs more permissions. Add the scope to its `oauth.scope`.")
    detail = f" ({error.description})" if error.description else ""
    message = f"The sign-in to {server} failed: {str(error).rstrip('.')}{detail}."
    if error.reason == "metadata_not_found":
        message += f" {_KEY_HINT}"
    return Unreachable(message)


async def log_in(
    server: ServerConfig,
    secrets: Secrets,
    logs: ServerLogs,
    variables: Mapping[str, str],
    open_url: Callable[[str], Awaitable[None]],
    paste: Callable[[], Awaitable[str]] | None,
) -> None:
    """Show the login page, and take the redirect from a browser or by pasting."""
    if has_own_credentials(server):
        raise UsageError(
            f"{server.name} has credentials in its entry (an Authorization header, or a user in "
            "its URL). Remove them to sign in instead."
        )
    sign_in = SignIn(server, secrets, logs, variables)
    if not sign_in.needs_person:
        return
    redirect = Redirect()
    host, port = sign_in.settings.redirect_host, sign_in.settings.port
    try:
        listeners = [await asyncio.start_server(redirect.serve, "127.0.0.1", port)]
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot take the sign-in's redirect: {os.strerror(error.errno or 0)}. "
            f"Free it, or change `oauth.port` in the entry of {server.name}."
        ) from None
    port = listeners[0].sockets[0].getsockname()[1]
    if host == "localhost":
        # A browser may try IPv6 first, where the machine has it.
        with suppress(OSError):
            listeners.append(await asyncio.start_server(redirect.serve, "::1", port))
    origin = f"http://{host}:{port}"
    # A path for each issuer keeps one from posing as another. A fixed client has one issuer.
    path = "/callback" if sign_in.settings.client_id else "/{issuer_hash}/callback"
    session = os.urandom(16).hex()
    try:
        challenge = await sign_in.challenge()
        if sign_in.settings.client_id:
            await sign_in.bind_client(challenge)
        request = await sign_in.user.start_authorization(
            challenge, session_id=session, redirect_uri=origin + path
        )
        sign_in.log.visit("login page", request.url, outgoing=True)
        target = await redirect.receive(request.state, open_url(request.url), paste)
        sign_in.log.visit("redirect", origin + target, outgoing=False)
        await sign_in.user.finish_authorization(origin + target, session_id=session)
    except OAuthError as error:
        raise explain(server, error) from None
    finally:
        for listener in listeners:
            listener.close()


class Redirect:
    """The path and query that the authorization server sends the browser back to."""

    def __init__(self) -> None:
        self._state: str | None = None
        self._target: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def receive(
        self, state: str, showing: Awaitable[None], paste: Callable[[], Awaitable[str]] | None
    ) -> str:
        self._state = state
        try:
            async with asyncio.timeout(WAIT_SECONDS), asyncio.TaskGroup() as tasks:
                asking = tasks.create_task(self._ask(showing, paste))
                target = await self._target
                asking.cancel()
                return target
        except TimeoutError:
            raise Unreachable(f"Nobody signed in within {WAIT_SECONDS // 60} minutes.") from None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A browser also opens spare connections, and asks for an icon.
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 10)
            _, target, _ = head.decode("latin-1").split(" ", 2)
            status, page = ("200 OK", _PAGE) if self._offer(target) else ("404 Not Found", "")
            writer.write(f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\n\r\n{page}".encode())
        writer.close()

    async def _ask(
        self, showing: Awaitable[None], paste: Callable[[], Awaitable[str]] | None
    ) -> None:
        await showing
        # With nothing pasted, a browser on this machine may still answer.
        if paste and (pasted := "".join((await paste()).split())) and not self._offer(pasted):
            raise UsageError(
                "That address is not from this sign-in. Sign in again, and paste the whole "
                "address that the browser ends on, even if its page does not load."
            )

    def _offer(self, address: str) -> bool:
        with suppress(ValueError):
            parts = urlsplit(address if address.startswith(("/", "http")) else f"//{address}")
            if parse_qs(parts.query).get("state") == [self._state]:
                if not self._target.done():
                    self._target.set_result(f"{parts.path}?{parts.query}")
                return True
        return False
