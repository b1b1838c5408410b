"""Which values are secrets, and what redaction does to text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.config.settings import Config, OAuthSettings, ServerConfig
from porthole.secrets import Secrets
from tests.gate.provenance.cases import VIEWS, features, symbols
from tests.gate.scenes import TOKEN, in_base64, known_secrets

VALUE = "v4Lue9Qx71mZ"
FORMATS = {
    "anthropic-key": "sk-ant-" + "api03-" + "a1B_" * 20,
    "openai-key": "sk-" + "proj-" + "a1B2" * 12,
    "aws-key": "AKIA" + "IOSFODNN7EXAMPLE",
    "github-token": "ghp_" + "a1B2" * 9,
    "slack-token": "xoxb-" + "1234567890-" * 2 + "abcDEF",
    "google-key": "AIza" + "a1B2c" * 7,
    "huggingface-token": "hf_" + "aB" * 17,
    "jwt": "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0." + "a1B2" * 10,
    "private-key": "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIE+/\n-----END RSA PRIVATE KEY-----",
}


def of_server(variables=None, **settings):
    return Secrets.of(Config({"lab": ServerConfig("lab", **settings)}, variables=variables or {}))


@pytest.mark.parametrize(
    "settings",
    [
        {"headers": {"Authorization": f"Bearer {VALUE}"}},
        {"headers": {"X-Api-Key": VALUE}},
        {"headers": {"Cookie": f"theme=dark; session={VALUE}"}},
        {"headers": {"Authorization": "Bearer ${ODD_NAME}"}, "variables": {"ODD_NAME": VALUE}},
        {"env": {"NCBI_API_KEY": VALUE}},
        {"env": {"PGPASSWORD": VALUE}},
        {"env": {"apiKey": VALUE}},
        {"env": {"SERVICE_KEY": VALUE, "OTHER": "${UNSET}"}},
        {"env": {"LAB_TOKEN": f"${{UNSET:-{VALUE}}}"}},
        {"env": {"DATABASE_URL": f"postgres://ann:{VALUE}@db.example.org/lab"}},
        {"env": {"ODBC": f"Server=db;Uid=ann;Pwd={VALUE};"}},
        {"url": f"https://lab.example.org/mcp?format=json&api_key={VALUE}"},
        {"url": f"https://{VALUE}@lab.example.org/mcp"},
        {"command": ["lab", "--token", VALUE]},
        {"command": ["lab", f"--api-key={VALUE}"]},
        {"command": ["lab", "--header", f"Authorization: Bearer {VALUE}"]},
        {"command": ["docker", "run", "-e", f"LAB_SECRET={VALUE}"]},
        {"command": ["lab", f"mysql://ann:{VALUE}@db/lab"]},
        {"oauth": OAuthSettings(client_secret=VALUE)},
        {"variables": {"GITHUB_PAT": VALUE}},
    ],
)
def test_a_credential_is_replaced_wherever_it_was_configured(settings):
    redacted = of_server(**settings).redact(f"the server said {VALUE}.")
    assert VALUE not in redacted
    assert redacted.startswith("the server said [secret:")


def test_the_api_key_an_untrusted_env_and_later_additions_count():
    config = Config(api_key="first-key-123", untrusted_variables={"A_TOKEN": "second-key-123"})
    secrets = Secrets.of(config)
    config.variables["B_TOKEN"] = "third-key-123"
    secrets.update(config)
    secrets.add("A_TOKEN", "fourth-key-123")
    assert secrets.redact("first-key-123 second-key-123 third-key-123 fourth-key-123") == (
        "[secret:ANTHROPIC_API_KEY] [secret:A_TOKEN] [secret:B_TOKEN] [secret:A_TOKEN-2]"
    )


def test_ordinary_values_stay_readable():
    variables = {
        "USE_AUTH": "true",
        "MAX_TOKENS": "100000",
        "PWD": "/home/ann/project",
        "SSH_AUTH_SOCK": "/tmp/ssh-abc/agent.12",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/ann/key.json",
        "AUTH_EMAIL": "ann@example.org",
        "SORT_KEY": "gene_symbol",
        "GENE_KEY": "SLC30A8",
        "TOKEN_URL": "https://example.org/token",
        "GIT_AUTHOR_NAME": "Ann Example",
        "POSTGRES_PASSWORD": "postgres",
    }
    text = " ".join(variables.values()) + " sample_id"
    assert of_server(variables, command=["lab", "--batch-key", "sample_id"]).redact(text) == text


def test_a_weak_password_is_replaced_only_where_it_is_one():
    secrets = of_server(command=["lab", "--password", "tiger"], env={"DB_PASS": "lion"})
    redacted = secrets.redact("--password tiger DB_PASS=lion db://ann:bear@host tiger lion bear")
    assert redacted.count("[secret:") == 3
    assert redacted.endswith("@host tiger lion bear")
    assert secrets.redact(redacted) == redacted


@pytest.mark.parametrize("kind", FORMATS)
def test_well_known_formats_get_the_same_placeholder_in_every_process(kind):
    text = json.dumps({"log": f"using\n{FORMATS[kind]}"})
    redacted = Secrets().redact(text)
    assert json.loads(redacted)["log"].startswith(f"using\n[secret:{kind}-")
    assert redacted.endswith(']"}')
    assert redacted == known_secrets().redact(text)


def test_biology_is_never_a_secret():
    names = [name for row in symbols() for name in row] + [f for v in VIEWS for f in features(v)]
    others = ["ASIAKLMNPQRSTVWYACDE", "risk-stratified-analysis-of-the-whole-cohort", "ACGT" * 50]
    assert Secrets().find(" ".join(names + others), any_case=True) == []


@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_an_encoded_secret_is_not_stored(lead):
    assert "[secret:LAB_TOKEN]" in known_secrets().redact(in_base64(TOKEN, lead))


@pytest.mark.parametrize("shift", range(-20, 3, 4))
def test_a_secret_on_the_edge_of_a_window_is_found(shift):
    filler = "é" * ((1 << 18) + shift)
    assert known_secrets().redact(filler + TOKEN) == filler + "[secret:LAB_TOKEN]"


def test_json_values_are_redacted_in_keys_and_numbers_without_being_changed():
    secrets = of_server({"A_TOKEN": VALUE, "B_SECRET": "4815162342"})
    value = {VALUE: [4815162342, {"deep": f"x{VALUE}"}], "n": 5}
    before = json.dumps(value)
    assert secrets.redact_json(value) == {
        "[secret:A_TOKEN]": ["[secret:B_SECRET]", {"deep": "x[secret:A_TOKEN]"}],
        "n": 5,
    }
    assert json.dumps(value) == before
    assert secrets.restore({"[secret:A_TOKEN]": ["[secret:GONE]"]}) == {VALUE: ["[secret:GONE]"]}


AWKWARD = ["n0t4Real!", 'pa","ss:w0rd', "back5lash\\", "4815162342", "00e9abcd12", "sé/cret 42"]
pieces = st.sampled_from([*AWKWARD, "\n", "0t4Real!", "é", "abcd12", '"', "back5lash", "pa", "\\"])
texts = st.lists(pieces, max_size=4).map("".join)


@given(st.lists(texts | st.just(4815162342) | st.just("ss:w0rd"), max_size=5), st.booleans())
def test_redacted_json_text_is_still_json_and_holds_no_secret(items, ascii_only):
    secrets = of_server({f"S{n}_SECRET": value for n, value in enumerate(AWKWARD)})
    text = json.dumps(items, ensure_ascii=ascii_only, separators=(",", ":"))
    redacted = json.loads(secrets.redact(text))
    assert len(redacted) == len(items)
    assert not any(secret in str(item) for item in redacted for secret in AWKWARD)
