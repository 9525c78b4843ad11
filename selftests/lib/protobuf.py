"""Enough of protobuf's wire format for the scheduling and track events in a timeline."""
from collections.abc import Iterator


class Message:
    """The last value of each field, by number."""

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.parts: dict[int, bytes] = {}
        for number, value in fields(data):
            if isinstance(value, int):
                self.numbers[number] = value
            else:
                self.parts[number] = value


def repeated(data: bytes, wanted: int) -> Iterator[bytes]:
    return (value for number, value in fields(data)
            if number == wanted and isinstance(value, bytes))


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Raises ValueError or IndexError unless all are whole varints, 64-bit words or
    byte strings."""
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 1 and at + 8 <= len(data):
            yield key >> 3, int.from_bytes(data[at:at + 8], "little")
            at += 8
            continue
        value, at = _varint(data, at)
        if key & 7 == 0:
            yield key >> 3, value
        elif key & 7 == 2 and at + value <= len(data):
            yield key >> 3, data[at:at + value]
            at += value
        else:
            raise ValueError(f"bad protobuf field with key {key}")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7f) << shift
        shift += 7
        at += 1
    return value | data[at] << shift, at + 1
