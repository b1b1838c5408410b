"""`query` reads only what it says it read, writes nothing, and stops at its limits."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import porthole_tables
from porthole_tables.errors import Refusal


def test_sql_reads_no_file_and_changes_nothing(wards):
    file, new = wards.path / "t.csv", wards.path / "new.csv"
    for sql in [
        f"FROM read_text('{file}')",
        f"FROM '{file}'",
        f"FROM glob('{wards.path}/*')",
        f"COPY t TO '{new}'",
        f"ATTACH '{new}'",
        "SET enable_external_access = true",
        "DELETE FROM t",
        "SELECT 1; COMMIT; DROP TABLE t",
        "INSTALL excel",
        "PIVOT t ON name USING sum(age)",
        "",
    ]:
        with pytest.raises(Refusal):
            wards.query(sql)
    assert list(wards.path.iterdir()) == [file]
    assert wards.query("SELECT count(*) AS n FROM t") == [{"n": 93}]


@pytest.mark.parametrize(
    ("sql", "read"),
    [
        ("SELECT t FROM given", ""),
        ("FROM given JOIN T USING (age)", "t"),
        ("WITH a AS (FROM u) FROM a", "u"),
        ("FROM query_table('u')", "u"),
        ("DESCRIBE u", "u"),
        ("FROM information_schema.columns", "tu"),
    ],
)
def test_the_files_that_were_read(wards, sql, read):
    wards.write("u.csv", "x\n1")
    assert wards.query(sql, given=[{"t": 1, "age": 3}])
    assert sorted(path.stem for path in wards.database.files_read) == list(read)


def test_a_table_that_is_not_counted_as_read_cannot_be_reached(wards):
    wards.query("FROM t")
    with pytest.raises(Refusal, match="does not exist"):
        wards.query("FROM query_table(chr(116))")
    assert wards.query("FROM t", t=[1]) == [{"value": 1}] and not wards.database.files_read
    assert len(wards.query("FROM t")) == 93


@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (
            [{"id": "007", "p": 1e-300}, {"p": 2}],
            [{"id": "007", "p": 1e-300}, {"id": None, "p": 2}],
        ),
        ({"rows": [{"ok": True}], "suppressed": 0}, [{"ok": True}]),
        ({"factors": [{"ci": [1, 2]}], "notes": ["x"]}, [{"ci": "[1,2]"}]),
        ('["a"]', [{"value": "a"}]),
        ({"TP53": 0.5}, [{"key": "TP53", "value": 0.5}]),
        ({"F1": {"p": 1}}, [{"key": "F1", "p": 1}]),
        ({"Ann": "flu"}, [{"key": "Ann", "value": "flu"}]),
        (2**53 + 1, [{"value": 2**53 + 1}]),
        ([], []),
    ],
)
def test_inputs(folder, value, rows):
    assert folder.query("FROM given", given=value) == rows


def test_values_are_json(folder):
    sql = "SELECT 'nan'::DOUBLE AS a, 1.50 AS b, DATE '2020-01-02' AS c, sum(2) AS d, [1] AS e;"
    assert folder.query(sql) == [{"a": None, "b": 1.5, "c": "2020-01-02", "d": 2, "e": [1]}]


@pytest.mark.parametrize(
    ("limits", "sql", "why"),
    [
        ({"seconds": 0.05}, "SELECT sum(hash(range)) FROM range(1000000000000)", "0.05 seconds"),
        ({"gigabytes": 0.02}, "SELECT count(DISTINCT range) FROM range(100000000)", "0.02 GB"),
        ({}, "FROM range(1000000000000)", "100,000 rows"),
    ],
)
def test_limits(make_folder, limits, sql, why):
    folder = make_folder(**limits)
    with pytest.raises(Refusal, match=why):
        folder.query(sql)
    assert folder.database.rows("SELECT 1") == [(1,)]


async def test_the_command_serves_its_static_tools_and_says_what_it_read(wards):
    wards.write("own/u.csv", "code,x", [(i, i % 2) for i in range(6)])
    own = json.dumps({"path": str(wards.path / "own"), "ids": ["code"], "min_group": 3})
    command = shutil.which("porthole-tables", path=Path(sys.executable).parent)
    args = [str(wards.path / "t.csv"), "--ids", "mrn,name", "--source", own]
    static = json.loads(Path(porthole_tables.__file__).with_name("tools.json").read_bytes())
    async with Client(StdioServerParameters(command=command, args=args)) as client:
        tools = (await client.list_tools()).tools
        assert [it.model_dump(by_alias=True, exclude_none=True) for it in tools] == static["tools"]

        async def facts(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            files = [Path(file).stem for file in result.meta["porthole/files_read"]]
            return result.is_error, files, result.meta.get("porthole/no_values", False)

        answer = await client.call_tool("summarize", {"table": "u", "by": ["x"]})
        assert answer.structured_content["rows"] == [{"x": 0, "n": 3}, {"x": 1, "n": 3}]
        assert await facts("describe") == (False, ["u", "t"], False)
        assert await facts("summarize", table="t", by=["mrn"]) == (True, ["t"], True)
        assert await facts("summarize", table="t", by="ward") == (True, [], True)
        assert await facts("query", sql="FROM a", inputs={"a": [1]}) == (False, [], False)
        assert await facts("query", sql="SELECT wrd FROM t") == (True, ["t"], True)
        assert await facts("query", sql="SELECT name::INT FROM t") == (True, ["t"], False)
