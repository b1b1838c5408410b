"""A gate with one server, for tests that ask it about a call."""

import base64
import json
import os
from urllib.parse import quote

from porthole.config.restrictions import Restrictions
from porthole.config.settings import Config, Rule, ServerConfig
from porthole.gate.gate import Gate
from porthole.gate.grants import Grants
from porthole.gate.provenance import tokens_of
from porthole.models.calls import Actor, Call, Kind
from porthole.models.servers import Catalog, Reach, ServerState
from porthole.models.verdicts import Origin, Recipient, Verdict
from porthole.secrets import Secrets

ANTHROPIC = Recipient("Anthropic", Verdict.LEAVES)
BARCODE = "TCGA-3C-AAAU"
BARCODES = Rule("patient barcode", "TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}", "mask")
TOKEN = "q7Lm2Xv9-Rt4/Kp8+Zw"


def in_base64(text, lead=""):
    return base64.b64encode((lead + text).encode()).decode()


def in_percents(text):
    return "".join(f"%{byte:02X}" for byte in text.encode())


DISGUISES = {
    "as it is": str,
    "lower case": str.lower,
    "quoted": lambda text: quote(text, safe=""),
    "all percent": in_percents,
    "percent twice": lambda text: quote(in_percents(text)),
    "base64": in_base64,
    "base64 shifted by 1": lambda text: in_base64(text, "a"),
    "base64 shifted by 2": lambda text: in_base64(text, "ab"),
    "base64 after a prefix": lambda text: "x" + in_base64(text),
    "base64 for URLs": lambda text: base64.urlsafe_b64encode(f"???>>{text}".encode()).decode(),
    "base64 in lines": lambda text: base64.encodebytes(f"{'.' * 52}{text}".encode()).decode(),
    "base64 twice": lambda text: in_base64(in_base64(text)),
    "base64 of percent": lambda text: in_base64(in_percents(text)),
    "percent of base64": lambda text: in_percents(in_base64(text)),
    "base64 of JSON": lambda text: in_base64(json.dumps({"é": text}, ensure_ascii=False)),
    "hex": lambda text: text.encode().hex(),
    "hex in capitals, shifted": lambda text: "A" + text.encode().hex().upper(),
    "hex in pairs": lambda text: text.encode().hex(" "),
    "JSON escapes": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "HTML references": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "zero-width spaces": "\u200b".join,
    "control characters": "\x01".join,
    "full width": lambda text: "".join(chr(ord(each) + 0xFEE0) for each in text),
    "tag characters": lambda text: "".join(chr(ord(each) + 0xE0000) for each in text),
    "other dashes": lambda text: text.replace("-", "\u2011"),
}


class Remembered:
    """The gate's memory, in dictionaries."""

    def __init__(self, *results, evidence=None):
        self.tokens = {}
        self.seen = evidence or {}
        for result in results:
            self.add("mofa", result)

    def add(self, server, result, tool="top"):
        for token in tokens_of(result):
            origins = self.tokens.setdefault(token, [])
            if Origin(server, tool) not in origins:
                origins.append(Origin(server, tool))

    def origins(self, tokens):
        return {token: self.tokens[token] for token in tokens if token in self.tokens}

    def text_of(self, calls):
        return ""

    def evidence(self, identity, tool):
        return self.seen


class Facts(dict):
    """The store's facts, in a dictionary."""

    def get(self, kind, key):
        return super().get((kind, key))

    def put(self, kind, key, value):
        self[kind, key] = value


def gate_of(config, states=(), *, grants=None, memory=None, facts=None, secrets=None):
    by_name = {name: ServerState(name) for name in config.servers} | {it.name: it for it in states}
    return Gate(
        config,
        Restrictions.of(config),
        grants or Grants(),
        by_name.get,
        secrets or known_secrets(),
        memory or Remembered(),
        Facts() if facts is None else facts,
        lambda: ANTHROPIC,
    )


def known_secrets():
    return Secrets.of(Config(variables={"LAB_TOKEN": TOKEN}))


def state_of(name, reach, tool="search", **definition):
    return ServerState(name, reach=reach, catalog=Catalog([{"name": tool, **definition}]))


def assess(
    arguments,
    *,
    reach=Reach.OPEN,
    actor=Actor.CLAUDE,
    kind=Kind.TOOL,
    tool="search",
    read_only=False,
    server=None,
    others=(),
    state=None,
    grants=None,
    memory=None,
    facts=None,
    shown=None,
    answer=None,
    rules=(),
    rewrites=(),
):
    server = server or ServerConfig("web", ["web"])
    state = state or state_of(server.name, reach, tool, annotations={"readOnlyHint": read_only})
    servers = {server.name: server} | {name: ServerConfig(name) for name in others}
    config = Config(
        servers, list(rules), rewrites=list(rewrites), variables={"HOME": os.environ["HOME"]}
    )
    gate = gate_of(config, [state], grants=grants, memory=memory, facts=facts)
    checked = gate.call(Call(server.name, tool, arguments, kind, actor), shown=shown)
    for grant in checked.answers[answer] if answer else ():
        gate.grants.add(grant, kind)
    return checked.assessment


def labels(leaf):
    return [flag.label for flag in leaf.flags]


def marked(leaf):
    return [leaf.text[start:end] for flag in leaf.flags for start, end in flag.spans]
