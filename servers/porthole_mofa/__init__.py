"""An MCP server for a fitted MOFA multi-omics model."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["associations", "classifier", "enrichment", "factors", "groups"]
__all__ += ["methods", "pictures", "survival"]

if TYPE_CHECKING:
    from . import associations, classifier, enrichment, factors, groups, methods, pictures, survival
else:

    def __getattr__(name):
        """Load a science module on first use, so that the server lists its tools without it."""
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
