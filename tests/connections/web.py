"""A loopback MCP server over HTTP that a test can steer, with an authorization server beside it."""

import base64
import json
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from porthole.config.settings import ServerConfig


def token(kind):
    return f"{kind}-{os.urandom(9).hex()}"


class Web(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.sessions, self.ran = [], set(), []
        # By JSON-RPC method or by path: a function that takes the handler and answers instead.
        self.special = {"server/discover": lambda handler: handler.reply(400, b"Bad Request")}
        self.lost_status = 404
        self.protected, self.registers, self.lifetime, self.needed_scope = False, True, 3600, ""
        self.clients, self.codes, self.access, self.refresh, self.grants = {}, {}, {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def entry(self, path="/mcp", **settings):
        return ServerConfig("lab", url=self.origin + path, **settings)

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that hangs up is part of many tests."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        if isinstance(body, dict):
            body, headers["content_type"] = json.dumps(body).encode(), "application/json"
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def result(self, result, **headers):
        self.reply(200, {"jsonrpc": "2.0", "id": self.message["id"], "result": result}, **headers)

    def serve(self):
        web, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = dict(parse_qsl(body.decode() or url.query))
        with suppress(ValueError):
            self.message = json.loads(body)
        method = self.message.get("method", "")
        web.requests.append(SimpleNamespace(path=self.path, method=method, headers=self.headers))
        if special := web.special.get(url.path):
            return special(self)
        if url.path.rstrip("/") == "/mcp":
            return self.mcp(method)
        page = url.path.removeprefix("/.well-known").strip("/").split("/")[0].replace("-", "_")
        return getattr(self, f"page_{page}", lambda: self.reply(404))()

    do_GET = do_POST = do_DELETE = serve

    def mcp(self, method):
        web, session = self.server, self.headers.get("mcp-session-id")
        scopes = web.access.get(self.headers.get("authorization", "").removeprefix("Bearer "))
        if web.protected and scopes is None:
            return self.reply(401, www_authenticate="Bearer")
        if web.needed_scope and method == "tools/call" and web.needed_scope not in scopes:
            challenge = f'Bearer error="insufficient_scope", scope="{web.needed_scope}"'
            return self.reply(403, www_authenticate=challenge)
        if method in web.special:
            return web.special[method](self)
        if method == "initialize" and not session:
            web.sessions.add(session := token("session"))
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            return self.result(result, mcp_session_id=session)
        if session not in web.sessions:
            return self.reply(web.lost_status, b"No valid session ID")
        if method == "tools/list":
            return self.result({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]})
        if method == "tools/call":
            web.ran.append(self.message["params"]["arguments"])
            said = self.message["params"]["arguments"].get("text", "")
            return self.result({"content": [{"type": "text", "text": said}]})
        if self.command == "DELETE":
            web.sessions.discard(session)
        if "id" in self.message and method:
            return self.result({})
        return self.reply({"GET": 405, "DELETE": 200, "POST": 202}[self.command])

    def page_oauth_protected_resource(self):
        origin = self.server.origin
        self.reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})

    def page_oauth_authorization_server(self):
        origin = self.server.origin
        metadata = {
            "issuer": origin,
            "authorization_endpoint": f"{origin}/authorize",
            "token_endpoint": f"{origin}/issue",
            "code_challenge_methods_supported": ["S256"],
            "registration_endpoint": f"{origin}/register" if self.server.registers else None,
        }
        self.reply(200, metadata)

    def page_register(self):
        self.server.clients[id := token("client")] = (self.message["redirect_uris"][0], None)
        self.reply(201, {**self.message, "client_id": id})

    def page_authorize(self):
        asked = self.message
        if asked["redirect_uri"] != self.server.clients[asked["client_id"]][0]:
            return self.reply(400, b"That redirect URI is not registered.")
        self.server.codes[code := token("code")] = asked.get("scope", "")
        query = urlencode({"code": code, "state": asked["state"]})
        return self.reply(302, location=f"{asked['redirect_uri']}?{query}")

    def page_issue(self):
        web, asked = self.server, self.message
        id, secret = asked.get("client_id"), asked.get("client_secret")
        if basic := self.headers.get("authorization"):
            id, secret = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
        if assertion := asked.get("client_assertion"):
            id = jwt.decode(assertion, options={"verify_signature": False})["sub"]
            secret = web.clients[id][1]
            jwt.decode(assertion, secret, ["ES256", "RS256"], audience=web.origin, issuer=id)
        if secret != web.clients[id][1]:
            return self.reply(401, {"error": "invalid_client"})
        web.grants.append(asked["grant_type"])
        # Codes and refresh tokens work once.
        source = web.codes if "code" in asked else web.refresh
        if asked["grant_type"] == "client_credentials":
            scope = asked.get("scope", "")
        else:
            scope = source.pop(asked.get("code") or asked["refresh_token"], None)
        if scope is None:
            return self.reply(400, {"error": "invalid_grant"})
        issued = {"access_token": token("access"), "refresh_token": token("refresh")}
        web.access[issued["access_token"]] = web.refresh[issued["refresh_token"]] = scope
        return self.reply(200, issued | {"token_type": "Bearer", "expires_in": web.lifetime})
