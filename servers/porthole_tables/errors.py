"""The error that a call ends with."""


class Refusal(Exception):
    """Its message holds only the caller's words and column names, unless `has_values` is set."""

    def __init__(self, message: str, *, has_values: bool = False) -> None:
        super().__init__(message)
        self.has_values = has_values
