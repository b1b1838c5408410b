"""With `read`, the usual runtimes find their code and a scratch folder, and still no other data."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.confine.driving import entry, running
from tests.confine.test_files import make, output_of

pytestmark = pytest.mark.usefixtures("landlock")
JAVA = """import java.nio.file.*;
public class Main { public static void main(String[] words) throws Exception {
    Files.createTempFile("a", "b");
    System.out.print(Files.readString(Path.of("data/input")));
    try { Files.readString(Path.of("notes/other.csv")); }
    catch (AccessDeniedException error) { System.out.print(", denied"); }
} }"""
R = """library(labpkg); source("R/helper.R"); writeLines("a", tempfile())
cat(readLines("data/input", warn = FALSE))
tryCatch(readLines("notes/other.csv"), warning = function(...) cat(", denied"))"""
NODE = """require("../util/helper.js"); require("left-pad"); const fs = require("fs");
fs.mkdtempSync(require("os").tmpdir() + "/a"); process.stdout.write(fs.readFileSync("data/input"));
try { fs.readFileSync("notes/other.csv") } catch { process.stdout.write(", denied") }"""


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    make("data/input", "notes/other.csv")


async def assert_each_runs(*commands):
    for command in commands:
        server = entry("sealed", shlex.split(command), read=["data"])
        assert await output_of(server) == "made up, denied", command


async def test_java():
    needs("javac")
    make("Main.java", text=JAVA)
    make("manifest", text="Main-Class: Main\nClass-Path: libs/app.jar\n")
    make("target/libs/readme")
    script = "javac -d classes Main.java; cp classes/* .; jar cf target/libs/app.jar Main.class"
    subprocess.run(["sh", "-ec", f"{script}; jar cfm target/thin.jar manifest"], check=True)
    paths = ("classes", ".", "target/libs/*")
    await assert_each_runs("java -jar target/thin.jar", *(f"java -cp {p} Main" for p in paths))


async def test_r(user_home):
    needs("Rscript")
    make("server.R", text=R)
    make("R/helper.R", "labpkg/NAMESPACE", text="")
    make("labpkg/DESCRIPTION", text="Package: labpkg\nVersion: 1.0\n")
    install = 'dir.create(l <- Sys.getenv("R_LIBS_USER"), recursive = TRUE)'
    install += '; install.packages("labpkg", l, repos = NULL, INSTALL_opts = "--no-test-load")'
    subprocess.run(["Rscript", "-e", install], check=True, capture_output=True)
    assert list(user_home.rglob("labpkg"))
    await assert_each_runs("Rscript server.R", """Rscript -e 'source("server.R")'""")


async def test_node():
    needs("node")
    make("dist/index.js", text=NODE)
    make("util/helper.js", "node_modules/left-pad/index.js", text="")
    make("package.json", text='{"main": "dist/index.js"}')
    await assert_each_runs("node dist/index.js", "node dist/index", "node .")


async def test_a_downloaded_server_gets_none_of_the_code_in_a_private_folder():
    make("pyproject.toml", "analysis.py", "src/patients.csv")
    make("../bin/uvx", text="#!/bin/sh\ncat analysis.py src/patients.csv; echo done")
    (uvx := Path("../bin/uvx").resolve()).chmod(0o755)
    server = entry("open", [str(uvx), "file-server", "."], hidden=(str(Path.cwd()),))
    assert await output_of(server) == "done"


async def test_a_program_runs_from_a_crowded_folder_beside_private_data():
    make("data/patients.csv", *(f"run{number}/log" for number in range(1500)))
    # The last that the folder lists, which is past those that are granted one by one.
    folder = [name for name in os.listdir() if name != "data"][-1]  # noqa: PTH208 (its order)
    make(f"{folder}/serve", text="#!/bin/sh\ncat data/patients.csv; echo done")
    (program := Path(folder, "serve").resolve()).chmod(0o755)
    server = entry("open", [str(program)], hidden=(str(Path("data").resolve()),))
    assert await output_of(server) == "done"


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        ("Error: EACCES: permission denied, open 'notes'", "It was denied reading {}/notes."),
        ("java.nio.file.AccessDeniedException: notes", "It was denied reading {}/notes."),
        ("cannot open file 'out.csv': Permission denied", "It was denied writing {}/out.csv."),
        ("Error: EACCES: permission denied", "It may use only the files that"),
        ("there is no package called 'labpkg'", "It may use only the files that"),
    ],
)
async def test_a_hint_invents_no_file_and_no_write(error, hint):
    make("notes")
    async with running(entry("sealed", read=[])) as driver:
        [line] = driver.process.explain(error).splitlines()
    assert line.startswith(hint.format(Path.cwd()))
