"""Opening a form and typing in it, beside a plain Textual input. Times are CPU time."""

import asyncio
import statistics
import time

from textual.events import Key
from textual.widgets import Input

from porthole.schema.validation import problems
from porthole.ui.form.form import SchemaForm
from tests.benchmarks.rows import Row, median_seconds
from tests.form.harness import assess, dialog_for, held, opened
from tests.schema.builders import NULL, NUMBER, STRING, array, obj, union

RUNS = 7
FIELD = union(STRING, NUMBER, array(STRING), NULL) | {"description": "Some words about it. " * 5}
SMALL = obj(query=STRING, text=STRING, genes=array(STRING))


def wide(fields):
    """scmcp's largest tool has about 50 such fields."""
    return obj(["request"], request=obj(**{f"field_{n}": dict(FIELD) for n in range(fields)}))


async def cpu(pilot, work):
    start = time.process_time()
    await work()
    await pilot.app.workers.wait_for_complete()
    await pilot.pause(0.03)
    return time.process_time() - start


async def opening(pilot, holder, build):
    times = []
    for _ in range(RUNS):
        times.append(await cpu(pilot, lambda: holder.mount(build())))
        await holder.remove_children()
    return statistics.median(times)


async def typing(pilot, holder, widget, *keys):
    async def press(key="a"):
        pilot.app.post_message(Key(key, key if len(key) == 1 else None))
        await asyncio.sleep(0.15)

    await holder.mount(widget)
    widget.focus()
    for key in ("home", *keys):
        await cpu(pilot, lambda key=key: press(key))
    times = [await cpu(pilot, press) for _ in range(RUNS)]
    await holder.remove_children()
    return statistics.median(times)


async def approving(pilot, size):
    question = dialog_for(held({"text": ("word " * 19 + "word\n") * (size // 100)}))

    async def show():
        await pilot.app.push_screen(question)
        while not question.query_one("ExactView").is_laid_out:
            await asyncio.sleep(0.01)

    seconds = await cpu(pilot, show)
    await pilot.app.pop_screen()
    return seconds


def ratio(work, seconds, floor, unit, limit=None):
    return Row(
        work, seconds / floor, unit, limit, f"{seconds * 1e3:.0f} ms against {floor * 1e3:.0f} ms"
    )


async def on_screen():
    genes = {"genes": [f"G{n}" for n in range(5_000)]}
    async with opened(obj(), size=(122, 22)) as (form, pilot):
        holder, rows = form.parent, []
        await form.remove()

        def build(schema, values=None):
            return SchemaForm(schema, values, assess=assess)

        floor = await opening(pilot, holder, lambda: Input(compact=True))
        for work, schema, values, limit in (
            ("3 fields", SMALL, None, 4),
            ("50 fields", wide(50), None, 6),
            ("500 fields", wide(500), None, None),
            ("a 5,000-item list", SMALL, genes, None),
        ):
            seconds = await opening(pilot, holder, lambda s=schema, v=values: build(s, v))
            rows.append(ratio(f"open a form with {work}", seconds, floor, "× one input", limit))
        floor = await typing(pilot, holder, Input(compact=True))
        for work, widget, keys in (
            ("among 50 fields", build(wide(50)), ["down"]),
            ("beside a 1 MB text", build(SMALL, {"text": "x" * 1_000_000}), []),
            ("in an open 5,000-item list", build(SMALL, genes), ["down", "down", "right", "down"]),
        ):
            seconds = await typing(pilot, holder, widget, *keys)
            rows.append(ratio(f"a key and its verdicts, {work}", seconds, floor, "× one input"))
        small, large = await approving(pilot, 1_000_000), await approving(pilot, 10_000_000)
        return [*rows, ratio("approval view of 10 MB", large, small, "× 1 MB", 11)]


def measure() -> list[Row]:
    schema, value = wide(50), {"request": {f"field_{n}": "x" for n in range(10)}}
    checking = median_seconds(lambda: problems(schema, value), 50)
    return [*asyncio.run(on_screen()), Row("validate an ordinary call", checking * 1e3, "ms", 1)]
