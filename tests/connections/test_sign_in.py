"""OAuth: signing in, refreshing, and where the tokens go."""

import asyncio
import json
import socket
import time

import httpx2
import keyring
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from keyring.backend import KeyringBackend

from porthole.config.settings import OAuthSettings
from porthole.connections.errors import NeedsLogin
from porthole.errors import PortholeError, Unreachable, UsageError
from tests.connections.harness import unruly, until
from tests.connections.web import Web


@pytest.fixture(autouse=True)
def protected(web):
    web.protected = True


@pytest.fixture
def ring():
    class Ring(KeyringBackend):
        priority = 0
        entries = {}  # noqa: RUF012

        def get_password(self, service, name):
            return self.entries.get(name)

        def set_password(self, service, name, value):
            self.entries[name] = value

        def delete_password(self, service, name):
            del self.entries[name]

    before = keyring.get_keyring()
    keyring.set_keyring(Ring())
    yield Ring.entries
    keyring.set_keyring(before)


@pytest.fixture
def signed_in(start, web):
    async def signed_in(**settings):
        lab = start(web.entry(**settings))
        await lab.login(browse)
        return lab

    return signed_in


async def browse(url, follow=True):
    async with httpx2.AsyncClient(follow_redirects=follow, trust_env=False) as browser:
        response = await browser.get(url)
    assert response.status_code < 400, response.text
    return response.headers.get("location")


def holders(home, text):
    return [
        file for file in home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize("transport", ["auto", "sse"])
async def test_a_protected_server_names_the_command_and_starts_no_sign_in(connect, web, transport):
    with pytest.raises(NeedsLogin, match=r"lab needs you to sign in. Run: porthole login lab$"):
        await connect(web.entry(transport=transport))
    assert {request.path for request in web.requests} == {"/mcp"}


async def test_an_expired_token_is_refreshed_before_it_is_sent(
    signed_in, connect, web, monkeypatch
):
    await (await signed_in()).stop()
    [expired], now = web.access, time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * web.lifetime)
    web.requests.clear()
    both = await asyncio.gather(connect(web.entry()), connect(web.entry()))
    assert [await lab.text("echo", text="hi") for lab in both] == ["hi", "hi"]
    assert web.grants == ["authorization_code", "refresh_token"]
    assert not any(expired in request.headers.get("authorization", "") for request in web.requests)


async def test_a_sign_in_is_asked_for_only_when_the_refresh_is_refused(signed_in, web):
    lab = await signed_in()
    web.access.clear()
    assert await lab.text("echo", text="hi") == "hi"
    web.access.clear()
    web.refresh.clear()
    with pytest.raises(NeedsLogin):
        await lab.call("echo")
    await lab.login(browse)
    assert await lab.text("echo", text="again") == "again"


async def test_missing_scopes_are_asked_for_by_a_later_sign_in(signed_in, web):
    lab = await signed_in()
    web.needed_scope = "write"
    with pytest.raises(NeedsLogin, match="more permissions"):
        await lab.call("echo")
    assert await (await signed_in()).text("echo", text="hi") == "hi"


async def test_a_configured_client_is_used_without_registering(signed_in, connect, web, home):
    web.registers, port = False, free_port()
    with pytest.raises(UsageError, match=r"`oauth.client_id`"):
        await signed_in()
    web.clients["mine"] = (f"http://127.0.0.1:{port}/callback", "s3cret-0123456789")
    oauth = OAuthSettings("mine", "s3cret-0123456789", port=port, scope="read")
    await signed_in(oauth=oauth)
    web.access.clear()
    await connect(web.entry(oauth=oauth))
    assert list(web.access.values()) == ["read"]
    assert not holders(home, oauth.client_secret)


async def test_a_busy_port_means_a_new_registration_or_is_named(signed_in, web):
    await signed_in()
    [(uri, _)] = web.clients.values()
    port = httpx2.URL(uri).port
    with socket.create_server(("127.0.0.1", port)):
        await signed_in()
        with pytest.raises(UsageError, match=f"Port {port} .*in use"):
            await signed_in(oauth=OAuthSettings(port=port))
    assert len(web.clients) == 2


@pytest.mark.parametrize("mangle", [str, lambda url: f" {url[7:60]}\n{url[60:]} "])
async def test_with_no_browser_the_redirect_is_pasted(start, web, mangle):
    lab, shown = start(web.entry()), asyncio.Queue()

    async def paste():
        url = await shown.get()
        assert url.startswith(f"{web.origin}/authorize?")
        return mangle(await browse(url, follow=False))

    await lab.login(shown.put, paste)
    assert await lab.text("echo", text="hi") == "hi"


async def test_a_wrong_address_or_a_refusal_is_explained(start, web):
    lab, shown = start(web.entry()), asyncio.Queue()

    async def stale():
        await shown.get()
        return "http://127.0.0.1/callback?code=a&state=b"

    async def denied():
        return (await browse(await shown.get(), follow=False)).replace(
            "code=", "error=access_denied&x="
        )

    with pytest.raises(UsageError, match="not from this sign-in"):
        await lab.login(shown.put, stale)
    with pytest.raises(Unreachable, match=r"sign-in to lab failed.*access_denied"):
        await lab.login(shown.put, denied)
    assert web.grants == []


async def test_cancelling_frees_the_port(start, web):
    port, shown = free_port(), asyncio.Queue()
    lab = start(web.entry(oauth=OAuthSettings(port=port)))
    waiting = asyncio.create_task(lab.login(shown.put, asyncio.Event().wait))
    await shown.get()
    waiting.cancel()
    await until(waiting.cancelled)
    await lab.login(browse)


async def test_without_a_keyring_only_the_owner_can_read_the_tokens(signed_in, web, home):
    await signed_in()
    [file] = holders(home, *web.refresh)
    assert file.stat().st_mode & 0o077 == 0


async def test_with_a_keyring_no_file_holds_the_tokens(signed_in, connect, web, home, ring):
    await signed_in()
    [first] = web.refresh
    web.access.clear()
    await connect(web.entry())
    [second] = web.refresh
    assert (first in str(ring), second in str(ring)) == (False, True)
    assert not holders(home, first) + holders(home, second)
    ring.clear()
    with pytest.raises(NeedsLogin):
        await connect(web.entry())
    await signed_in()


async def test_tokens_are_secrets_in_every_later_run(signed_in, connect, web):
    await signed_in()
    lab = await connect(web.entry())
    await lab.call("echo", text=" ".join([*web.access, *web.refresh]))
    said = json.loads(lab.wire[-1].text)["result"]["content"][0]["text"]
    assert said == "[secret:lab.access_token] [secret:lab.refresh_token]"


async def test_a_server_without_oauth_is_pointed_to_headers(signed_in, web):
    for page in (
        "oauth-protected-resource",
        "oauth-protected-resource/mcp",
        "oauth-authorization-server",
    ):
        web.special[f"/.well-known/{page}"] = lambda handler: handler.reply(404)
    web.special["/register"] = lambda handler: handler.reply(404)
    with pytest.raises(PortholeError, match="`headers`"):
        await signed_in()


async def test_a_sign_in_needs_a_url_without_credentials(start, web):
    with pytest.raises(UsageError, match="is a command"):
        await start(unruly()).login(browse)
    with pytest.raises(UsageError, match="has credentials"):
        await start(web.entry(headers={"authorization": "Bearer x"})).login(browse)


async def test_a_client_registered_for_localhost_gets_that_redirect(signed_in, web):
    port = free_port()
    web.clients["fixed"] = (f"http://localhost:{port}/callback", None)
    lab = await signed_in(oauth=OAuthSettings("fixed", port=port, redirect_host="localhost"))
    assert await lab.text("echo", text="in") == "in"


async def test_each_step_of_a_sign_in_is_in_the_wire_log_without_its_secrets(signed_in, web):
    lab = await signed_in()
    titles = [title.partition(":")[0] for title, _ in lab.heads("sign-in")]
    assert [title for title in titles if "·" not in title] == [
        *("challenge", "resource", "discovery", "registration", "login page", "redirect", "token")
    ]
    *_, (_, redirect), (_, asked), (title, issued) = lab.heads("sign-in")
    assert title == f"200 OK · token: POST {web.origin}/issue"
    hidden = redirect["query"]["code"], asked["body"]["code_verifier"], asked["body"]["code"]
    assert {*hidden, issued["body"]["access_token"]} == {"[secret]"}
    refusal = next(head for title, head in lab.heads("http") if title.startswith("401"))
    assert refusal["line"] == "HTTP/1.0 401 Unauthorized"
    assert refusal["headers"]["www-authenticate"] == "Bearer"
    everything = "".join(message.text + message.method for message in lab.wire)
    assert "Bearer [secret]" in everything
    assert not any(token in everything for token in (*web.access, *web.refresh, "code-"))


def credentials(**settings):
    return OAuthSettings("ci", grant="client_credentials", **settings)


async def test_client_credentials_sign_in_with_nobody_there(connect, web):
    web.clients["ci"] = (None, "made-up-secret-of-ci")
    lab = await connect(web.entry(oauth=credentials(client_secret="made-up-secret-of-ci")))
    web.access.clear()
    assert await lab.text("echo", text="in") == "in"
    assert web.grants == ["client_credentials"] * 2
    assert "made-up" not in "".join(message.text for message in lab.wire)
    web.needed_scope = "write"
    with pytest.raises(Unreachable, match="Add the scope"):
        await lab.call("echo")


@pytest.mark.parametrize(
    "make",
    [
        lambda: ec.generate_private_key(ec.SECP256R1()),
        lambda: rsa.generate_private_key(65537, 2048),
    ],
)
async def test_client_credentials_can_be_a_private_key(connect, web, tmp_path, make):
    key, file = make(), tmp_path / "ci.pem"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    file.write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    web.clients["ci"] = (None, key.public_key())
    lab = await connect(web.entry(oauth=credentials(private_key=str(file), issuer=web.origin)))
    assert await lab.text("echo", text="in") == "in"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "need `oauth.client_id`, and"),
        ({"client_secret": "wrong-secret"}, "invalid_client"),
        ({"private_key": "absent.pem"}, "No such file"),
        ({"private_key": __file__}, "not an unencrypted PEM key"),
    ],
)
async def test_wrong_client_credentials_are_named(connect, web, settings, said):
    web.clients["ci"] = (None, "made-up-secret-of-ci")
    with pytest.raises(PortholeError, match=said):
        await connect(web.entry(oauth=credentials(**settings)))


async def test_the_token_follows_a_redirect_within_the_origin_and_no_further(signed_in, web):
    lab, elsewhere = await signed_in(), Web()
    web.special["/mcp"] = lambda handler: handler.reply(307, location="/mcp/")
    assert await lab.text("echo", text="hi") == "hi"
    web.special["/mcp"] = lambda handler: handler.reply(307, location=f"{elsewhere.origin}/mcp")
    with pytest.raises(Unreachable, match="not followed"):
        await lab.call("echo")
    elsewhere.close()
    assert elsewhere.requests == []
