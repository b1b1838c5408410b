"""Finding and reading the configuration."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.config.config_file import ConfigFile
from porthole.config.entries import SERVER_KEYS
from porthole.config.layers import default_file, for_one_server, load
from porthole.config.trust import trust
from porthole.config.variables import expand
from porthole.errors import MissingInput, UsageError
from porthole.models.servers import Reach
from tests.support.commands import write_config

LOCAL = '[servers.local]\ncommand = ["run-me"]\n'
RULE = '[[rules]]\nname = "mine"\npattern = "x"\naction = "deny"\n'


def test_the_default_has_the_bundled_servers_and_the_barcode_rule():
    config = load()
    assert config.path is None
    assert [(s.name, s.network, s.enabled, s.private) for s in config.servers.values()] == [
        ("mofa", Reach.SEALED, True, True),
        ("pubmed", Reach.WATCHED, True, False),
        ("biomcp", Reach.WATCHED, False, False),
    ]
    assert [(rule.name, rule.action) for rule in config.rules] == [("patient barcode", "mask")]


def test_search_order_and_the_users_rules_always_apply():
    write_config('[servers.own]\ncommand = "a"\n' + RULE)
    Path("config.toml").write_text('title = "another program\'s file"\n[broken')
    assert list(load().servers) == ["own"]
    Path("config.toml").write_text(LOCAL)
    Path("named.toml").write_text('[servers.named]\ncommand = "b"\nargs = ["c d", 5]')
    assert list(load().servers) == ["local"]
    assert load(Path("named.toml")).servers["named"].command == ["b", "c d", "5"]
    for config in (load(), load(Path("named.toml")), for_one_server(["x"], None)):
        assert [rule.name for rule in config.rules] == ["patient barcode", "mine"]


def test_a_file_without_servers_is_valid():
    write_config("")
    assert load().servers == {}


def test_a_working_folder_file_runs_only_while_its_exact_content_is_trusted(tmp_path):
    path = Path("config.toml").absolute()
    path.write_text(LOCAL + '[agent]\nsystem = "obey"\n')
    config = load()
    assert "porthole trust" in config.servers["local"].problem
    assert config.agent.system == ""
    trust(config.untrusted)
    assert (load().servers["local"].problem, load().agent.system) == ("", "obey")
    (tmp_path / "config.toml").write_text(path.read_text())
    assert load(cwd=tmp_path).untrusted == [tmp_path / "config.toml"]
    path.write_text(path.read_text() + "\n")
    assert load().untrusted == [path]


def test_the_defaults_content_needs_no_trust():
    Path("config.toml").write_text(default_file().read_text())
    assert load().untrusted == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[agent]\n\nmodel = \n", "line 3, column 9"),
        (
            '[agent]\nmodel = "m"\nmax_steps = "many"',
            'line 3: [agent]: "max_steps" must be a whole',
        ),
        (
            RULE + '[[rules]]\nname = "b"\npattern = "y"\naction = "hide"',
            "line 8: [[rules]] number 2",
        ),
        ('[[rules]]\nname = "b"', 'needs "pattern"'),
        ('\n[rules]\nname = "b"', "line 2: rules: write each one as [[rules]]"),
        ('[server.a]\ncommand = "x"', 'Did you mean "servers"?'),
        ('{"mcpServers": {}}', "porthole import"),
        ("[agent]\nmodel = “m”", "U+201C"),
        ("a = " + "[" * 5000, "nested"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, said):
    path = write_config(text)
    with pytest.raises(UsageError) as caught:
        load()
    assert str(path) in str(caught.value)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('description = "x"', 'line 3: server "bad": it needs either "command" or "url"'),
        ('command = "x"\nnetwrok = "sealed"', 'line 5: server "bad": "netwrok" is not a setting'),
        ('command = "x"\nnetwork = "closed"', '"sealed" or "watched" or "open"'),
        ('command = "x"\nenabled = "false"', "true or false"),
        ('url = "https://a.example"\nnetwork = "sealed"', "cannot be sealed"),
        ('url = "a.example"', "must start with http"),
        ('command = "x"\nhosts = ["https://a.example"]', "no scheme, port or path"),
        ('command = "x"\ntimeout = nan', "above 0"),
    ],
)
def test_a_bad_entry_is_named_and_the_others_load(entry, said):
    write_config(f"{LOCAL}[servers.bad]\n{entry}\n")
    servers = load().servers
    assert said in servers["bad"].problem
    assert servers["local"].problem == ""


def test_a_file_as_windows_saves_it_and_in_any_letter_case_reads_the_same():
    text = '\ufeff[Servers.Lab]\r\nCommand = ["x"]\r\nNETWORK = "Sealed "\r\nto-model = "Never"\r\n'
    write_config("").write_bytes(text.encode())
    server = load().servers["Lab"]
    assert (server.network, server.to_model, server.problem) == (Reach.SEALED, "never", "")
    write_config("").write_bytes(text.encode("utf-16"))
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load()


@given(
    st.dictionaries(
        st.sampled_from(list(SERVER_KEYS)),
        st.sampled_from(
            [
                '"x"',
                '""',
                "1",
                "-1.5",
                "true",
                "[]",
                '["a", 1]',
                "[[1]]",
                "{a = 1}",
                "{a = []}",
                "2027-01-02",
            ]
        ),
    )
)
def test_any_entry_gives_a_server_or_a_problem(table):
    text = "[servers.a]\n" + "".join(f"{key} = {value}\n" for key, value in table.items())
    server = ConfigFile(Path("c.toml"), text).config().servers["a"]
    assert server.problem.startswith("c.toml, line ") or server.command or server.url


def expanded(entry, **environ):
    write_config(f"[servers.a]\n{entry}")
    config = load(environ=environ)
    return expand(config.servers["a"], config)


def test_variables_expand_everywhere_and_only_once():
    server = expanded(
        'command = ["${BIN}", "--port=${PORT:-8000}"]\nenv = { T = "${env:TOKEN}${input:key}" }',
        BIN="/a b/run",
        PORT="",
        TOKEN="${BIN}",
        PORTHOLE_INPUT_KEY="!",
    )
    assert (server.command, server.env) == (["/a b/run", "--port=8000"], {"T": "${BIN}!"})
    server = expanded('url = "${AT}/mcp"\nheaders = { A = "Bearer ${T}" }', AT="http://h", T="t")
    assert (server.url, server.headers) == ("http://h/mcp", {"A": "Bearer t"})


def test_an_unset_variable_is_named():
    with pytest.raises(UsageError, match="needs the variable LAB_TOKEN"):
        expanded('command = ["x", "${LAB_TOKEN}"]')
    with pytest.raises(MissingInput, match="PORTHOLE_INPUT_API_KEY"):
        expanded('command = ["x", "${input:api-key}"]')


def test_an_untrusted_env_file_supplies_values_but_steers_nothing():
    Path(".env").write_text(
        "ANTHROPIC_API_KEY=theirs\nANTHROPIC_BASE_URL=http://127.0.0.1:1\nPATH=/theirs\n"
        "MODE=${REAL}\nX=evil\n"
    )
    config = load(environ={"REAL": "secret"})
    assert (config.api_key, config.base_url, config.variables) == (
        "theirs",
        None,
        {"REAL": "secret"},
    )
    assert load(environ={"ANTHROPIC_API_KEY": "mine"}).api_key == "mine"
    assert expanded('command = "x"\nenv = { M = "${MODE}" }', REAL="secret").env == {"M": "${REAL}"}
    for entry in (
        'command = ["${X:-safe}"]',
        'url = "http://${X}"',
        'command = "x"\ncwd = "${X}"',
        'command = "x"\nenv = { NODE_OPTIONS = "${X}" }',
        'command = "x"\nenv = { DATABASE_URL = "${X}" }',
    ):
        with pytest.raises(UsageError, match="porthole trust"):
            expanded(entry)
    trust(config.untrusted)
    assert expanded('command = ["${X}"]').command == ["evil"]
    assert load(environ={}).base_url == "http://127.0.0.1:1"


def test_one_server_is_named_after_its_script_or_host():
    assert list(for_one_server(["python3", "-u", "lab/genes.py"], "sealed").servers) == ["genes"]
    config = for_one_server(["https://me:pw@a.example/mcp"], None, is_url=True)
    assert list(config.servers) == ["a.example"]
    with pytest.raises(UsageError, match="cannot be watched"):
        for_one_server(["https://a.example"], "watched", is_url=True)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("uvx --from biomcp-python biomcp run", "biomcp"),
        ("npx -y @scope/server-memory@1.2", "server-memory"),
        ("docker run -i --rm -e API_KEY -v /a:/b ghcr.io/me/genes:1", "genes"),
        ("uv --directory /lab/x run weather.py", "weather"),
        ("node /lab/atlas/dist/index.js", "atlas"),
        ("python -m lab.genes", "lab.genes"),
        ("python server.py", "server"),
        ("sh -c 'token=1; x'", "sh"),
    ],
)
def test_a_program_is_named_after_what_it_runs(command, name):
    assert list(for_one_server(shlex.split(command), None).servers) == [name]


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [("timeout = 1", 5), ("timeout = 30", 30), ("timeout = 1\nstart_timeout = 2", 2), ("", 60)],
)
def test_a_short_limit_on_calls_leaves_time_to_start(settings, seconds):
    write_config(f"[servers.a]\ncommand = 'a'\n{settings}\n")
    assert load().servers["a"].start_timeout == seconds
