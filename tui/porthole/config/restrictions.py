"""What keeps data from leaving: rules, `private` and `to_model`. They only ever add up."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from porthole.config.settings import Config, Rule, ToModel
from porthole.models.plain import JsonObject, plain

BARCODE_RULE = Rule(
    "patient barcode",
    # R writes dots and Python underscores. With other separators only capitals count, since
    # "TCGA in 2012" has the same shape.
    r"TCGA(?:[-._][A-Z0-9]{2}[-._][A-Z0-9]{4}|(?-i:[-._ \t,;:/|][A-Z0-9]{2}[-._ \t,;:/|][A-Z0-9]{4}))",  # noqa: E501
    "mask",
)
_STRICTNESS = ("allow", "ask", "never")


def stricter(first: ToModel, second: ToModel) -> ToModel:
    return max(first, second, key=_STRICTNESS.index)


@dataclass(frozen=True)
class Restrictions:
    rules: tuple[Rule, ...] = ()
    # By server name, and in `to_model` also by private path. Any other server has "allow".
    private: frozenset[str] = frozenset()
    to_model: Mapping[str, ToModel] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config) -> "Restrictions":
        servers = config.servers.values()
        held = (server for server in servers if server.to_model != "allow")
        to_model = {server.name: server.to_model for server in held}
        for data in config.private:
            to_model[data.path] = stricter(to_model.get(data.path, "allow"), data.to_model)
        private = frozenset(server.name for server in servers if server.private)
        return cls(tuple(dict.fromkeys(config.rules)), private, to_model)

    @classmethod
    def from_json(cls, data: JsonObject) -> "Restrictions":
        stored = (Rule(**rule) for rule in data.get("rules", ()))
        rules = tuple(replace(rule, columns=tuple(rule.columns)) for rule in stored)
        return cls(rules, frozenset(data.get("private", ())), dict(data.get("to_model", {})))

    def to_json(self) -> JsonObject:
        to_model = dict(self.to_model)
        return {"rules": plain(self.rules), "private": sorted(self.private), "to_model": to_model}

    def __or__(self, other: "Restrictions") -> "Restrictions":
        to_model = {
            name: stricter(self.to_model.get(name, "allow"), other.to_model.get(name, "allow"))
            for name in (*self.to_model, *other.to_model)
        }
        rules = tuple(dict.fromkeys(self.rules + other.rules))
        return Restrictions(rules, self.private | other.private, to_model)

    def apply(self, config: Config) -> None:
        """Tighten the configuration and its servers in place."""
        config.rules = list(dict.fromkeys([*config.rules, *self.rules]))
        for name, server in config.servers.items():
            server.private |= name.casefold() in map(str.casefold, self.private)
            for restricted, to_model in self.to_model.items():
                if restricted.casefold() == name.casefold():
                    server.to_model = stricter(server.to_model, to_model)
