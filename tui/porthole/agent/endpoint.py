"""Where the model is, and what it takes to reach it. This module is light: every start loads it."""

from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from porthole.config.entries import is_loopback
from porthole.config.settings import Config
from porthole.config.variables import expand_agent
from porthole.errors import UsageError
from porthole.models.verdicts import Recipient, Verdict

_ANTHROPIC_URL = "https://api.anthropic.com"
_COMPANIES = {"bedrock": "Amazon Bedrock", "vertex": "Vertex AI", "foundry": "Microsoft Foundry"}
_KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_AUTH_TOKEN",
    "bedrock": "AWS_BEARER_TOKEN_BEDROCK",
    "foundry": "ANTHROPIC_FOUNDRY_API_KEY",
}
NO_KEY = (
    "Claude needs an API key. Set ANTHROPIC_API_KEY, or put ANTHROPIC_API_KEY=... in a file named"
    " .env in the working folder, and start Porthole again. For a local model, set base_url under"
    " [agent]. Everything else works without either."
)


@dataclass(frozen=True)
class Endpoint:
    """A Messages API, as the configuration and the environment describe it."""

    # `anthropic`, `bedrock`, `vertex`, `foundry`, or `other` for a `base_url` with no provider.
    kind: str
    url: str
    key: str = field(repr=False)
    # Where the key comes from, to name in an error.
    key_source: str
    region: str
    project: str
    # What the user has yet to set.
    missing: str
    # The models that have refused the first choice of a form for `thinking`.
    refused_thinking: set[str] = field(default_factory=set, compare=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


def endpoint_of(config: Config) -> Endpoint:
    """Raises UsageError for an address that is none, or a variable that is not set."""
    agent, variables = expand_agent(config), config.variables
    kind = "other" if agent.provider == "anthropic" and agent.base_url else agent.provider
    keys = {"api_key under [agent]": agent.api_key}
    if kind == "anthropic":
        keys["ANTHROPIC_API_KEY"] = config.api_key
    if name := _KEY_VARIABLES.get(kind):
        keys[name] = variables.get(name, "")
    source = next((name for name, key in keys.items() if key.strip()), "api_key under [agent]")
    url, key, region, project, missing = agent.base_url, keys[source].strip(), agent.region, "", ""
    match kind:
        case "bedrock":
            usual = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION", "")
            region = region or usual
            url = url or f"https://bedrock-runtime.{region or 'REGION'}.amazonaws.com"
            if not region:
                missing = "Bedrock needs region under [agent], or AWS_REGION."
        case "vertex":
            region = region or variables.get("CLOUD_ML_REGION") or "global"
            project = agent.project or variables.get("ANTHROPIC_VERTEX_PROJECT_ID", "")
            url = url or f"https://{_vertex_host(region)}/v1"
            if not project:
                missing = "Vertex AI needs project under [agent], or ANTHROPIC_VERTEX_PROJECT_ID."
        case "foundry":
            resource = agent.resource or variables.get("ANTHROPIC_FOUNDRY_RESOURCE")
            if not (url or resource):
                missing = "Foundry needs resource under [agent], or ANTHROPIC_FOUNDRY_RESOURCE."
            elif not key:
                missing = "Foundry needs api_key under [agent], or ANTHROPIC_FOUNDRY_API_KEY."
            url = url or f"https://{resource or 'RESOURCE'}.services.ai.azure.com/anthropic"
        case "other":
            # OpenAI's clients want the address with /v1, and the SDK adds it.
            url = url.rstrip("/").removesuffix("/v1")
        case _:
            url, missing = config.base_url or _ANTHROPIC_URL, "" if key else NO_KEY
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return Endpoint(kind, url, key, source, region, project, missing)
    setting = "ANTHROPIC_BASE_URL" if kind == "anthropic" else "base_url under [agent]"
    raise UsageError(f"{setting} must be an address such as {_ANTHROPIC_URL}.")


def names_anthropic(config: Config) -> bool:
    """Only Anthropic's own API is taken to have the tool search."""
    return config.agent.provider == "anthropic" and not config.agent.base_url


def usable_endpoint(config: Config) -> Endpoint:
    """Raises UsageError unless a request could be made."""
    endpoint = endpoint_of(config)
    if endpoint.missing:
        raise UsageError(endpoint.missing)
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise UsageError(f"{endpoint.key_source} holds a character that no key has. Copy it again.")
    return endpoint


def model_recipient(config: Config) -> Recipient:
    """The model as a destination. A loopback address may forward, so it is never `stays`."""
    try:
        endpoint = endpoint_of(config)
    except UsageError:
        return Recipient("the model's address", Verdict.MAY_LEAVE, title="the model")
    name = endpoint.host
    if endpoint.url.rstrip("/") == _ANTHROPIC_URL:
        name = "Anthropic"
    elif endpoint.kind in _COMPANIES:
        name = f"{_COMPANIES[endpoint.kind]} ({name})"
    verdict = Verdict.MAY_LEAVE if is_loopback(endpoint.url) else Verdict.LEAVES
    title = "the model" if endpoint.kind == "other" else "Claude"
    return Recipient(name, verdict, endpoint.host, title)


def describe_model(config: Config) -> tuple[bool, str]:
    """Whether a request could be made, and a sentence on where it would go or what is missing."""
    try:
        usable_endpoint(config)
    except UsageError as error:
        return False, str(error)
    where = "started by Porthole" if config.agent.command else f"at {model_recipient(config).name}"
    return True, f"{config.agent.model}, {where}. It was not tried: for that, add --model"


def _vertex_host(region: str) -> str:
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return f"{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"
