"""A flood of resource updates is thinned out."""

import asyncio
from types import SimpleNamespace

from porthole.connections.subscriptions import Subscriptions


async def test_a_resource_has_one_late_event_waiting_however_long_the_flood(monkeypatch):
    session = SimpleNamespace(on_notification={}, modern=False, server=SimpleNamespace(name="lab"))
    events, timers, allowed = [], [], iter([False, True, False, True, False, False])
    subscriptions = Subscriptions(session, SimpleNamespace(emit=events.append), lambda: None)
    monkeypatch.setattr(subscriptions, "_updates", SimpleNamespace(take=lambda: next(allowed)))
    updated = session.on_notification["notifications/resources/updated"]
    with monkeypatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "call_later", lambda _, *it: timers.append(it))
        for _ in range(5):
            updated({"uri": "feed://news"})
        assert (len(events), len(timers)) == (2, 1)
        [(late, uri)] = timers
        late(uri)
        updated({"uri": "feed://news"})
        assert (len(events), len(timers)) == (3, 2)
