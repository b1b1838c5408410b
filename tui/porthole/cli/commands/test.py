"""`test`: run a file of calls, and compare them with their record."""

import asyncio
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from porthole.cli.context import Context
from porthole.cli.options import ALLOW_FROM, TARGET, TRACE, switch, takes, value, word
from porthole.config.files import read_text
from porthole.errors import ExitCode, UsageError
from porthole.text import one_line, visible
from porthole.workspace.tool_tests import DEFAULT_FILE, DIGESTS_ONLY, Finding, Suite, add_test


@takes(
    word("tests", f"the tests (default {DEFAULT_FILE})", metavar="FILE", nargs="?", type=Path),
    switch("--update", "record the results, catalogs and destinations as they are now"),
    switch("--reveal", "with --update, record a private server's results, not only digests"),
    value("--junit", "OUT", "also write a JUnit XML report", type=Path),
    value("--add", "ID", "add this call of the history to the file, and run nothing"),
    value("--server", "URL", "run the tests on this server, in place of the configured one"),
    switch("--watch", "run them again whenever a server's source is saved"),
    ALLOW_FROM,
    *TARGET,
    *TRACE,
)
async def test(context: Context) -> ExitCode:
    args, workspace, path = context.args, context.workspace, context.args.tests or DEFAULT_FILE
    if args.server and not args.target:
        raise UsageError("--server takes a URL. A test names a configured server itself.")
    if args.reveal and not args.update:
        raise UsageError("--reveal goes with --update.")
    if args.add:
        call = await asyncio.to_thread(workspace.records.call, args.add)
        if call.server not in context.config.servers:
            advice = "End this command as you ended the call: with -- CMD, or with --server URL."
            raise UsageError(f'That call was to "{call.server}", which has no entry. {advice}')
        await context.start([call.server])
        context.show({"file": str(path)}, await add_test(workspace, call, path))
        return ExitCode.DONE
    if not args.watch:
        return await _run(context, path)
    async with aclosing(context.reloads(_read(context, path).servers.values())) as reloads:
        async for _ in reloads:
            await _run(context, path)
    return ExitCode.DONE


def _read(context: Context, path: Path) -> Suite:
    args = context.args
    suite = Suite(context.workspace, path, reveal=args.reveal)
    suite.read(read_text(path), damaged_is_empty=args.update)
    if not suite.tests:
        raise UsageError(f"{path} has no test. Write each one as [[tests]].")
    return suite


async def _run(context: Context, path: Path) -> ExitCode:
    args, console, suite = context.args, context.console, _read(context, path)
    await context.start(suite.servers.values())
    findings = []
    async for finding in suite.run(context.caller(), update=args.update):
        findings.append(finding)
        if not args.json:
            console.out(f"{finding.outcome:<9} {one_line(finding.name)}")
            for line in (*finding.reasons, *finding.notes):
                console.out("  " + line.replace("\n", "\n  │ "))
        if finding.server_output:
            console.quote(finding.server_output)
    if args.junit:
        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(_junit(path.name, findings))
    if args.json:
        fields = ("name", "server", "outcome", "reasons", "notes", "seconds")
        console.json({"tests": [{key: getattr(each, key) for key in fields} for each in findings]})
    tally = Counter(each.outcome for each in findings)
    console.note(", ".join(f"{count:,} {outcome}" for outcome, count in tally.items()) + ".")
    if args.update:
        console.note(f"The record is {suite.record_path}. Commit it with the tests.")
        if suite.has_digests:
            console.note(DIGESTS_ONLY)
    return max(each.exit_code for each in findings)


def _junit(title: str, findings: list[Finding]) -> bytes:
    def text(lines: list[str]) -> str:
        # XML has no way to hold a control code, or these two.
        return visible("\n".join(lines)).replace("\ufffe", "?").replace("\uffff", "?")

    tally = Counter(each.outcome for each in findings)
    counts = {
        "name": text([title]),
        "tests": str(len(findings)),
        "failures": str(tally["failed"]),
        "errors": str(tally["not-run"]),
        "time": f"{sum(each.seconds for each in findings):.3f}",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts)
    for each in findings:
        names = {"name": text([each.name]), "classname": text([each.server])}
        case = SubElement(suite, "testcase", names, time=f"{each.seconds:.3f}")
        if each.reasons:
            tag = "failure" if each.outcome == "failed" else "error"
            message = one_line(text(each.reasons[:1]))
            SubElement(case, tag, message=message).text = text(each.reasons)
        if each.notes:
            SubElement(case, "system-out").text = text(each.notes)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
