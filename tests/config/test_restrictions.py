"""Restrictions add up over every file, and never lapse in silence."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.config.layers import for_one_server, load, take_up_restrictions
from porthole.config.restrictions import Restrictions
from porthole.config.settings import Rule
from porthole.config.trust import trust
from porthole.config.variables import expand_agent
from porthole.errors import Stopped, UsageError
from porthole.gate.masks import Masker
from porthole.gate.rules import check_rules
from porthole.secrets import Secrets
from tests.support.commands import write_config

COHORT = '[servers.cohort]\ncommand = ["run-me"]\n'
SEALED = COHORT + 'network = "sealed"\n'


def rule(name, pattern="x"):
    return f'[[rules]]\nname = "{name}"\npattern = \'{pattern}\'\naction = "deny"\n'


def project(text, *, trusted=True):
    path = Path("config.toml").absolute()
    path.write_text(text)
    if trusted:
        trust([path])
    return path


def names(config):
    return [rule.name for rule in config.rules if rule.name != "patient barcode"]


def subfolder():
    Path("a/b").mkdir(parents=True, exist_ok=True)
    return Path("a/b").absolute()


def masked(text):
    return Masker(load().rules, Secrets()).mask(text)


def test_a_private_servers_results_are_held_but_the_packed_cohorts_are_not():
    assert load().servers["mofa"].to_model == "allow"
    write_config(SEALED + '[servers.lab]\nurl = "https://a.example"\nprivate = true\n')
    assert [server.to_model for server in load().servers.values()] == ["ask", "ask", "ask"]
    assert for_one_server(["x"], "sealed").servers["x"].to_model == "ask"


@pytest.mark.parametrize("gap", "-._ \t,;/\u2013")
def test_the_barcode_rule_is_built_in_and_takes_any_separator(gap):
    write_config(SEALED)
    assert "A0T1" not in masked(gap.join(["TCGA", "ZZ", "A0T1", "01A"]))


def test_prose_about_the_atlas_is_not_a_barcode():
    prose = "TCGA in 2012, TCGA-BRCA and TCGA is huge"
    assert masked(prose) == prose


def test_only_a_trusted_file_replaces_the_barcode_rule():
    path = project(rule("patient barcode"), trusted=False)
    assert "A0T1" not in masked("TCGA-ZZ-A0T1")
    assert load().untrusted == [path]
    trust([path])
    assert masked("TCGA-ZZ-A0T1") == "TCGA-ZZ-A0T1"


def test_a_copy_of_the_first_default_file_does_not_narrow_the_barcode_rule():
    write_config(rule("patient barcode", "TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}").replace("deny", "mask"))
    assert "A0T2" not in masked("TCGA.ZZ.A0T2.01A")
    assert len(load().rules) == 1


def test_an_edit_takes_trust_away_but_not_the_rules():
    path = project(SEALED + rule("first"))
    path.write_text(SEALED + rule("first") + rule("second"))
    assert (names(load()), load().untrusted) == (["first", "second"], [path])


def test_a_file_with_rules_alone_applies_without_trust_here_and_below():
    project(rule("only") + '[servers.mofa]\nto_model = "never"\n', trusted=False)
    for config in (load(), load(cwd=subfolder()), for_one_server(["mofa"], None)):
        assert (names(config), config.untrusted) == (["only"], [])
        assert (config.servers["mofa"].to_model, config.servers["mofa"].problem) == ("never", "")


def test_a_subfolder_has_the_project_that_was_ever_trusted():
    path = project(SEALED + 'to_model = "never"\n' + rule("project"))
    config = load(cwd=subfolder())
    assert (config.path, config.start_folder) == (path, str(path.parent))
    assert (names(config), config.servers["cohort"].problem) == (["project"], "")
    path.write_text(path.read_text() + "# edited\n")
    config = load(cwd=subfolder())
    assert (names(config), config.servers["cohort"].to_model) == (["project"], "never")
    assert "not trusted" in config.servers["cohort"].problem


def test_a_strangers_file_above_the_working_folder_starts_nothing_but_must_be_readable():
    project(COHORT, trusted=False)
    below = subfolder()
    assert load(cwd=below).path is None
    project(COHORT + "[broken", trusted=False)
    with pytest.raises(UsageError, match="line 3"):
        load(cwd=below)


def test_the_stricter_entry_of_a_name_wins_wherever_it_stands():
    write_config(COHORT + 'private = true\nto_model = "never"\n' + rule("own"))
    project(rule("project"), trusted=False)
    Path("named.toml").write_text(COHORT + 'to_model = "allow"\n')
    config = load(Path("named.toml"))
    assert (config.servers["cohort"].private, config.servers["cohort"].to_model) == (True, "never")
    assert names(config) == ["own", "project"]


def test_a_misspelt_restriction_stops_its_namesake():
    write_config(COHORT + 'to_modle = "never"\n')
    project(COHORT)
    assert "to_modle" in load().servers["cohort"].problem


def test_only_the_users_own_file_limits_the_store():
    project(COHORT + "[store]\nmax_megabytes = 1\n")
    assert load().store.max_megabytes is load(Path("config.toml")).store.max_megabytes is None
    write_config("[store]\nmax_megabytes = 500\n")
    assert load().store.max_megabytes == 500


def test_the_models_place_changes_only_by_a_trusted_file_that_names_another():
    write_config('[agent]\nbase_url = "http://127.0.0.1:1"\nmodel = "local"\n')
    project(COHORT + '[agent]\nmax_steps = 3\nmodel = "remote"\n')
    agent = load().agent
    assert (agent.base_url, agent.model, agent.max_steps) == ("http://127.0.0.1:1", "local", 3)
    path = project(COHORT + '[agent]\nprovider = "bedrock"\n', trusted=False)
    with pytest.raises(UsageError, match="says where the model is, and is not trusted"):
        expand_agent(load())
    trust([path])
    assert (load().agent.provider, load().agent.base_url) == ("bedrock", "")


def test_a_file_that_only_places_the_model_or_rewrites_is_never_passed_over():
    path = project('[agent]\nbase_url = "http://127.0.0.1:1"\n', trusted=False)
    assert "porthole trust" in load().model_problem
    trust([path])
    assert (expand_agent(load()).base_url, load().path) == ("http://127.0.0.1:1", None)
    project('[[rewrites]]\npattern = "a"\nreplace = "b"\n', trusted=False)
    assert "rewrites arguments" in load().servers["pubmed"].problem
    project('[[rules]]\nname = "a"\nregex = "b"\n', trusted=False)
    with pytest.raises(UsageError, match="regex"):
        load()


def test_a_running_configuration_tightens_but_does_not_loosen():
    path = write_config(COHORT + 'allow = ["a", "b"]\n' + rule("first"))
    config = load()
    assert not take_up_restrictions(config)
    path.write_text(COHORT + 'allow = ["b", "c"]\nto_model = "never"\n')
    project(rule("new file"), trusted=False)
    assert take_up_restrictions(config)
    server = config.servers["cohort"]
    assert (names(config), server.to_model, server.allow) == (["first", "new file"], "never", ["b"])
    assert not take_up_restrictions(config)


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (COHORT + "[[rules]\n", "config.toml, line 3"),
        (COHORT + rule("slip", "("), 'config.toml: The pattern of the rule "slip"'),
        (COHORT + '[[rules]]\nname = "ids"\nvalues = "gone.csv"\n', "gone.csv"),
        (COHORT + 'to_model = "nevre"\n', "config.toml, line 3"),
        (COHORT + '[agent]\nbase_url = "http://127.0.0.1:1"', "another place for the model"),
        (COHORT + "enabled = false", "confines cohort more tightly"),
        (COHORT + 'tools = ["one"]', "confines cohort more tightly"),
        (SEALED, "confines cohort more tightly"),
        (COHORT + 'read = ["."]\n', "confines cohort more tightly"),
    ],
)
def test_what_cannot_be_taken_up_stops_the_sending_until_it_is_mended(saved, said):
    path = write_config(COHORT)
    config = load()
    path.write_text(saved)
    for _ in range(2):
        with pytest.raises(Stopped, match=said):
            take_up_restrictions(config, check_rules)
    path.write_text(COHORT + rule("mended"))
    assert take_up_restrictions(config, check_rules)
    assert names(config) == ["mended"]


def test_private_paths_are_the_data_and_not_the_program():
    for name in ("serve.py", "rows.csv", "lab.db", "ids.txt", "public.csv"):
        Path(name).touch()
    project(
        '[servers.a]\ncommand = ["python", "serve.py", "--in=rows.csv", "absent"]\nprivate = true\n'
        'env = { DB = "sqlite:///lab.db", PYTHONPATH = "." }\n'
        '[servers.b]\ncommand = ["x", "public.csv"]\n[[rules]]\nname = "n"\nvalues = "ids.txt"\n'
    )
    config = load()
    assert [Path(data.path).name for data in config.private] == ["rows.csv", "lab.db"]
    assert str(Path("ids.txt").absolute()) in config.servers["b"].hidden


SERVERS = st.sampled_from("abc")
RESTRICTIONS = st.builds(
    Restrictions,
    st.lists(st.builds(Rule, SERVERS, SERVERS), unique=True).map(tuple),
    st.frozensets(SERVERS),
    st.dictionaries(SERVERS, st.sampled_from(["ask", "never"])),
)


@given(RESTRICTIONS, RESTRICTIONS)
def test_a_sum_is_as_strict_as_each_part_and_survives_being_stored(first, second):
    total = Restrictions.from_json(json.loads(json.dumps((first | second).to_json())))
    for part in (first, second):
        assert set(part.rules) <= set(total.rules)
        assert part.private <= total.private
        assert all(total.to_model[name] in (how, "never") for name, how in part.to_model.items())


def test_a_file_that_the_first_release_wrote_opens_whole():
    write_config(Path(__file__).with_name("written-by-0.1.0.toml").read_text())
    config = load()
    assert [(s.name, s.network, s.to_model, s.problem) for s in config.servers.values()] == [
        ("mofa", "sealed", "ask", ""),
        ("pubmed", "watched", "allow", ""),
        ("biomcp", "watched", "allow", ""),
        ("lab", "open", "ask", ""),
        ("stats", "sealed", "ask", ""),
        ("x", "open", "allow", ""),
        ("tables", "sealed", "ask", ""),
    ]
    assert (config.agent.model, len(config.rules)) == ("claude-haiku-4-5", 1)
    assert config.servers["x"].command == ["npx", "-y", "x"]
