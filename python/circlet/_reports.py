import json
from typing import Any


class Report(dict[str, Any]):
    """The object that a tool prints with --json. It prints as the tool's text."""

    __module__ = "circlet"

    def __init__(self, text: str, figures: str) -> None:
        super().__init__(json.loads(figures))
        self._text = text.rstrip("\n")

    def __repr__(self) -> str:
        return self._text


class ValueTestResult(Report):
    """The report of value-test. It is true only if the models were found equal."""

    __module__ = "circlet"

    def __bool__(self) -> bool:
        return bool(self["outcome"] == "equal")
