"""These are in `porthole.models.readable`."""

from porthole.models.readable import Span, decodings

__all__ = ["Span", "decodings"]
