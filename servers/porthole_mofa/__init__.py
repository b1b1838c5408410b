"""An MCP server for a fitted MOFA multi-omics model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from porthole_mofa import associations as associations
    from porthole_mofa import checks as checks
    from porthole_mofa import classifier as classifier
    from porthole_mofa import enrichment as enrichment
    from porthole_mofa import factors as factors
    from porthole_mofa import groups as groups
    from porthole_mofa import methods as methods
    from porthole_mofa import pictures as pictures
    from porthole_mofa import survival as survival
else:

    def __getattr__(name):
        """Load a science module on first use, so that the server lists its tools without it."""
        try:
            return import_module(f"{__name__}.{name}")
        except ModuleNotFoundError as error:
            raise AttributeError(name) from error
