"""Paging, malformed definitions, list changes, and the `tools` and `rename` settings."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.connections import catalogs, limits, lists
from porthole.connections.lint import lint
from porthole.errors import Unreachable, UsageError
from porthole.events import Noticed
from porthole.models.servers import Catalog
from tests.connections.harness import unruly, until

LISTS = [
    ("tools", "tools/list", "tools", "name"),
    ("resources", "resources/list", "resources", "uri"),
    ("templates", "resources/templates/list", "resourceTemplates", "uriTemplate"),
    ("prompts", "prompts/list", "prompts", "name"),
]


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


@pytest.mark.parametrize(("last", "warnings"), [(None, 0), ("", 4), ("b", 4)])
async def test_every_cursor_is_followed_until_one_repeats(connect, last, warnings):
    pages = {"": ("12", ""), " ": ("23", "b"), " b": ("4", last)}
    answers = {
        method + page: {
            member: [tool(n, **{key: n} if key != "name" else {}) for n in names],
            "nextCursor": cursor,
        }
        for _, method, member, key in LISTS
        for page, (names, cursor) in pages.items()
    }
    odd = await connect(unruly(answers=answers))
    for field, _, _, key in LISTS:
        assert [item[key] for item in getattr(odd.state.catalog, field)] == list("1234")
    assert len(odd.events(Noticed)) == warnings
    assert odd.state.catalog.problems == {}


async def test_endless_fresh_cursors_are_refused(connect, monkeypatch):
    monkeypatch.setattr(limits, "PAGES", 20)
    answers = {f"tools/list {n}": {"nextCursor": str(n + 1)} for n in range(99)}
    with pytest.raises(Unreachable, match="more tools than the limit"):
        await connect(unruly(answers={"tools/list": {"nextCursor": "0"}, **answers}))


async def test_a_list_that_fails_or_hangs_costs_only_itself(connect, monkeypatch):
    monkeypatch.setattr(lists, "STRAGGLER_SECONDS", 0.1)
    answers = {
        "resources/list": None,
        "resources/templates/list": {"error": {"code": -32601, "message": "No such method"}},
        "prompts/list": {"error": {"code": -32603, "message": "Disk full"}},
    }
    odd = await connect(unruly(answers=answers))
    assert odd.tool_names() == ["run"]
    await until(lambda: odd.events(Noticed))
    assert ["Disk full" in notice.text for notice in odd.events(Noticed)] == [True]


@pytest.mark.parametrize("era", ["old", "new"])
async def test_a_storm_of_changes_ends_on_the_last_list(connect, era):
    odd = await connect(unruly("--era", era))
    change = "tools.append({**tools[0], 'name': f't{n}'}); notify('tools/list_changed')"
    await odd.run(f"for n in range(300): {change}\nresult = 1")
    await until(lambda: len(odd.tool_names()) == 301)
    assert odd.sent().count("tools/list") < 100


async def test_a_stream_that_ends_is_opened_again_and_what_was_missed_is_fetched(connect):
    odd = await connect(unruly("--era", "new"))
    await odd.run("send(id='listen-1', result={}); tools.append({'name': 'late'}); result = 1")
    await until(lambda: "late" in odd.tool_names())


async def test_bad_definitions_are_flagged_and_the_rest_is_untouched(connect):
    good = tool("good", extra={"kept": None})
    listed = [
        good,
        {"name": "empty", "inputSchema": {}},
        {"name": "absent", "description": None},
        tool("typed", description=7, annotations="yes", outputSchema=["x"]),
        tool("good", description="Another."),
        {"description": "Nameless."},
        "text",
    ]
    prompts = [{"name": "p", "arguments": ["x", {"name": "y"}]}]
    answers = {"tools/list": {"tools": listed}, "prompts/list": {"prompts": prompts}}
    catalog = (await connect(unruly(answers=answers))).state.catalog
    assert catalog.tools == [good, listed[1], tool("absent"), tool("typed")]
    assert catalog.prompts == [{"name": "p", "arguments": [{"name": "y"}]}]
    assert set(catalog.problems) == {"good", "empty", "absent", "typed", "#6", "#7", "prompt p"}


async def test_tools_picks_and_rename_renames(connect):
    answers = {"tools/list": {"tools": [tool(name) for name in "abcd"]}}
    settings = {"tools": ["a", "b", "c", "typo"], "rename": {"a": "b", "c": "sea"}}
    odd = await connect(unruly(answers=answers, **settings))
    assert odd.tool_names() == ["b", "sea"]
    assert set(odd.state.catalog.problems) == {"b", "typo"}
    assert (await odd.call("b"))["structuredContent"]["value"]["name"] == "a"
    for hidden in "acd":
        with pytest.raises(UsageError, match="hides the tool"):
            await odd.call(hidden)


async def test_hide_tools_leaves_tools_out(connect):
    answers = {"tools/list": {"tools": [tool(name) for name in "ab"]}}
    odd = await connect(unruly(answers=answers, hide_tools=["a*", "gone"]))
    assert (odd.tool_names(), odd.state.catalog.problems) == (["b"], {})
    with pytest.raises(UsageError, match="hides the tool"):
        await odd.call("a")


@pytest.mark.parametrize(
    ("hint", "announces", "fetches"),
    [
        ({"ttlMs": 1}, True, 2),
        ({"ttlMs": 0}, False, 2),
        ({"ttlMs": 0}, True, 1),
        ({"ttlMs": 600_000}, False, 1),
        ({}, False, 1),
    ],
)
async def test_a_list_is_fetched_again_on_use_once_it_has_expired(
    connect, monkeypatch, hint, announces, fetches
):
    setting = f"capabilities['tools'] = {{'listChanged': {announces}}}"
    answers = {"tools/list": {"tools": [tool("run")], **hint}}
    odd = await connect(unruly("--era", "new", "--before", setting, answers=answers))
    await odd.run("result = options.answers['tools/list']['tools'].append({'name': 'new'})")
    now = time.monotonic()
    monkeypatch.setattr(lists, "time", SimpleNamespace(monotonic=lambda: now + 500))
    monkeypatch.setattr(lists, "EXPIRED_SECONDS", 60)
    assert odd.sent().count("tools/list") == 1
    await asyncio.gather(odd.ready(), odd.ready())
    assert (odd.sent().count("tools/list"), len(odd.tool_names())) == (fetches, fetches)


async def test_an_expired_list_serves_while_the_new_one_stalls(connect, monkeypatch):
    odd = await connect(unruly(answers={"tools/list": {"tools": [tool("run")], "ttlMs": 1}}))
    await odd.run("result = options.answers['tools/list'] = None")
    monkeypatch.setattr(lists, "time", SimpleNamespace(monotonic=lambda: 1e12))
    monkeypatch.setattr(lists, "EXPIRED_SECONDS", 0.01)
    await odd.ready()
    assert await odd.run("result = 1") == 1


MEMBERS = "name uri uriTemplate description inputSchema outputSchema arguments"
KEYWORDS = "type object properties required $ref $schema $id $defs # #/a items anyOf"
WORDS = st.sampled_from(MEMBERS.split() + KEYWORDS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
NAMED = st.dictionaries(WORDS, JSON, max_size=2).map(
    lambda more: {**more, "name": "n", "uri": "u", "uriTemplate": "t"}
)


@given(st.lists(JSON | NAMED | JSON.map(lambda schema: tool("t", inputSchema=schema)), max_size=3))
def test_any_list_becomes_one_that_can_be_used_and_linted(listed):
    catalog = Catalog(**{field: catalogs.tidy(field, listed)[0] for field in catalogs.KEYS})
    assert all(isinstance(each["inputSchema"], dict) for each in catalog.tools)
    assert catalogs.tidy("tools", catalog.tools)[0] == catalog.tools
    assert all(problem.message for problem in lint(catalog))


async def test_a_tool_that_is_added_during_the_first_listing_is_there_when_ready(connect):
    before = """
plain_serve = serve
def serve(id, method, params):
    is_first = method == "tools/list" and len(tools) == 1
    if is_first:
        notify("tools/list_changed")
    plain_serve(id, method, params)
    if is_first:
        tools.append({"name": "late", "inputSchema": {"type": "object"}})
"""
    assert (await connect(unruly("--before", before))).tool_names() == ["run", "late"]


async def test_pages_count_together_against_the_limit_on_size(connect, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 2_000)
    pages = {
        f"tools/list {n}" if n else "tools/list": {"tools": [tool("x" * 500)], "nextCursor": n + 1}
        for n in range(9)
    }
    with pytest.raises(Unreachable, match="lists more tools than fit"):
        await connect(unruly(answers=pages))
