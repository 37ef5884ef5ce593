"""A JSON object whose fields are checked as they are read."""

from collections.abc import Mapping

from ..checks import brief


class Fields:
    def __init__(self, data: object) -> None:
        if not isinstance(data, Mapping):
            raise ValueError(f"{brief(data)} stands where an object must")
        self.data: Mapping[str, object] = data

    def __getitem__(self, key: str) -> object:
        return self.data[key]

    def text(self, key: str) -> str:
        if not isinstance(value := self[key], str):
            raise ValueError(f"{key} must be text; got {brief(value)}")
        return value

    def items(self, key: str) -> list[object]:
        if not isinstance(value := self[key], list):
            raise ValueError(f"{key} must be a list; got {brief(value)}")
        return value

    def texts(self, key: str) -> list[str]:
        return [Fields({key: item}).text(key) for item in self.items(key)]

    def part(self, key: str) -> "Fields":
        return Fields(self[key])

    def parts(self, key: str) -> list["Fields"]:
        return [Fields(item) for item in self.items(key)]
