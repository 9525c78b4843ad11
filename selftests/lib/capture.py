"""Writes and reads captures from docs/dev/capture-format.md alone, without the product's code."""
import io
import struct
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

HEADER = b"\x89HYBRID\n" + struct.pack("<II", 1, 0)
EVENTS_CHUNK, END_CHUNK, CLOCK_CHUNK, PT_CHUNK, MODULE_CHUNK = 1, 3, 5, 7, 8
CHUNK_EVENTS = 32768


@dataclass(frozen=True)
class Event:
    kind: int
    fields: tuple[int, ...]  # from the tid on; the same number for each event of a kind
    items: bytes = b""


@dataclass(frozen=True)
class Recorded:
    time_ns: int
    kind: int
    fields: dict[int, int]  # by number, but for those that were always 0; not wrapped to a width

    def field(self, number: int, bits: int) -> int:
        return self.fields.get(number, 0) % (1 << bits)


def varint(value: int) -> bytes:
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def zstd(raw: bytes) -> bytes:
    return subprocess.check_output(["zstd", "-q"], input=raw)


def chunk(kind: int, payload: bytes, *, raw_bytes: int | None = None, count: int = 0,
          time_ns: int = 0) -> bytes:
    """With `raw_bytes`, the payload is zstd."""
    head = struct.pack("<4sHHIIQQIII", b"\xc9htc", kind, raw_bytes is not None, len(payload),
                       raw_bytes or len(payload), time_ns, time_ns, count, 0, zlib.crc32(payload))
    return head + struct.pack("<I", zlib.crc32(head)) + payload


def _event_chunk(events: list[Event], time_ns: int) -> bytes:
    heads, values = bytearray(), bytearray()
    slots: dict[int, tuple[int, ...]] = {}  # an event's slot is its kind
    for event in events:
        mask = (event.kind not in slots) | bool(event.items) << 2
        values += varint(event.kind) if mask & 1 else b""
        values += varint(len(event.items)) + event.items if event.items else b""
        before = slots.get(event.kind, (0,) * len(event.fields))
        for index, (old, new) in enumerate(zip(before, event.fields)):
            if new != old:
                mask |= 8 << index
                values += varint(2 * (new - old) if new > old else 2 * (old - new) - 1)
        slots[event.kind] = event.fields
        heads += bytes([event.kind]) + varint(mask)
    rest = bytes(len(events) - 1)
    columns = [heads, values, varint(time_ns >> 8) + rest, bytes([time_ns & 255]) + rest]
    raw = struct.pack("<4I", *(len(column) for column in columns)) + b"".join(columns)
    return chunk(EVENTS_CHUNK, zstd(raw), raw_bytes=len(raw), count=len(events), time_ns=time_ns)


def event_chunks(events: Iterable[Event], time_ns: int = 1) -> bytes:
    """All at one time."""
    listed = list(events)
    return b"".join(_event_chunk(listed[start:start + CHUNK_EVENTS], time_ns)
                    for start in range(0, len(listed), CHUNK_EVENTS))


def whole(chunks: bytes, end_ns: int = 1000) -> bytes:
    return HEADER + chunks + chunk(END_CHUNK, struct.pack("<Q", end_ns))


def _read_varint(column: io.BytesIO) -> int:
    [byte] = column.read(1)
    return byte if byte < 128 else byte & 127 | _read_varint(column) << 7


def _read_event_chunk(raw: bytes, count: int) -> Iterator[Recorded]:
    rest = io.BytesIO(raw[16:])
    heads, values, high, low = (io.BytesIO(rest.read(size))
                                for size in struct.unpack_from("<4I", raw))
    slots: dict[int, Recorded] = {}
    time_ns = 0
    for _ in range(count):
        slot, mask = heads.read(1)[0], _read_varint(heads)
        kind, fields = ((_read_varint(values), {}) if mask & 1
                        else (slots[slot].kind, dict(slots[slot].fields)))
        for text_or_list in (2, 4):
            if mask & text_or_list:
                values.read(_read_varint(values))
        for number in range(mask.bit_length() - 3):
            if mask & 8 << number:
                change = _read_varint(values)
                fields[number] = fields.get(number, 0) + (change >> 1 ^ -(change & 1))
        time_ns = (time_ns + (_read_varint(high) << 8 | low.read(1)[0])) % (1 << 64)
        slots[slot] = Recorded(time_ns, kind, fields)
        yield slots[slot]


def read_chunks(path: Path) -> Iterator[tuple[int, int, bytes]]:
    """Each one's type, number of events and payload."""
    with path.open("rb") as file:
        assert file.read(len(HEADER)) == HEADER
        while head := file.read(48):
            kind, is_compressed, size_bytes, count = struct.unpack("<4xHHI20xI12x", head)
            payload = file.read(size_bytes)
            if is_compressed:
                payload = subprocess.check_output(["zstd", "-qd"], input=payload)
            yield kind, count, payload


def unpacked(path: Path) -> bytes:
    """All that it holds."""
    return b"".join(payload for _, _, payload in read_chunks(path))


def read_events(path: Path) -> list[Recorded]:
    """In order of time."""
    return sorted((event for kind, count, payload in read_chunks(path) if kind == EVENTS_CHUNK
                   for event in _read_event_chunk(payload, count)),
                  key=lambda event: event.time_ns)
