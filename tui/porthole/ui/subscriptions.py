"""The resources that the user has subscribed to, and their marks in the catalog."""

from porthole.ui.catalog import CatalogPane, Entry

SUBSCRIBED, CHANGED = "subscribed", "changed"


class SubscribedResources:
    def __init__(self, catalog: CatalogPane) -> None:
        self._catalog = catalog
        # The URI that was subscribed to, by the key of its resource or template.
        self._uris: dict[tuple[str, str, str], str] = {}

    def uri_of(self, entry: Entry) -> str | None:
        return self._uris.get(entry.key)

    def add(self, entry: Entry, uri: str) -> None:
        self._uris[entry.key] = uri
        self.mark(entry.server, uri, SUBSCRIBED)

    def remove(self, entry: Entry) -> None:
        self._drop([entry.key])

    def end_all(self, server: str) -> None:
        self._drop([key for key in self._uris if key[0] == server])

    def mark(self, server: str, uri: str, mark: str) -> bool:
        """Mark a resource if it is subscribed to. Returns whether it had another mark."""
        marks = self._catalog.marks
        keys = [key for key, to in self._uris.items() if (key[0], to) == (server, uri)]
        news = any(marks.get(key) != mark for key in keys)
        marks.update(dict.fromkeys(keys, mark))
        self._catalog.rows.refresh()
        return news

    def _drop(self, keys: list[tuple[str, str, str]]) -> None:
        for key in keys:
            self._uris.pop(key, None)
            self._catalog.marks.pop(key, None)
            self._catalog.rows.refresh()
