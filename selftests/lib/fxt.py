"""Reads FXT timelines for tests. Shares no code with the writer.

read() raises FormatError for what Perfetto would refuse, and also for what it would silently get
wrong: undefined references, unbalanced or too deep slices, broken chains of switches.
"""
import gc
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from selftests.lib import protobuf

MAGIC = 0x0016547846040010
MAX_DEPTH = 255
IDLE_WEIGHT = -(1 << 31)
MADE_UP_IDS = 2_000_000_000  # from here up: interrupts, the unknown and tracks that are no thread
NATIVE_STATES = {0: "R", 1: "R", 2: "T", 3: "S", 4: "Z", 5: "X"}
FTRACE_STATES = {0: "R", 1: "S", 2: "D", 4: "T", 8: "t", 0x10: "X", 0x20: "Z", 0x40: "P",
                 0x80: "I", 0x100: "R+"}

Value = int | float | str | bool | None
Args = dict[str, Value]


class FormatError(Exception):
    pass


@dataclass(slots=True, eq=False)
class Slice:
    pid: int
    tid: int
    category: str
    name: str
    start_ns: int
    end_ns: int
    depth: int
    parent: "Slice | None" = field(repr=False)
    args: Args

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    def ancestors(self) -> Iterator["Slice"]:
        """Innermost first."""
        outer = self.parent
        while outer:
            yield outer
            outer = outer.parent


@dataclass(slots=True)
class Instant:
    pid: int
    tid: int
    category: str
    name: str
    time_ns: int
    parent: Slice | None = field(repr=False)
    args: Args


@dataclass(slots=True)
class Counter:
    pid: int
    id: int
    name: str
    time_ns: int
    values: Args


@dataclass(slots=True)
class Flow:
    """From a culprit's instant to the stall that it caused."""
    culprit: Instant
    stall: Slice


@dataclass(slots=True)
class CriticalPath:
    """A request or a command, its steps, and the instants that its flow goes through."""
    whole: Slice
    flow_id: int
    steps: list[Slice] = field(default_factory=list)
    waypoints: list[Instant] = field(default_factory=list)
    has_ended: bool = False


@dataclass(slots=True)
class Switch:
    time_ns: int
    cpu: int
    tid: int  # leaves the CPU; 0 is the idle task
    state: str  # as ps spells it, and R+ for preempted
    next_tid: int
    next_priority: int | None
    io_wait: bool = False


@dataclass(slots=True)
class Waking:
    time_ns: int
    tid: int
    waker_tid: int  # made up for an interrupt: see Trace.thread_names
    target_cpu: int
    cpu: int | None  # the waker's; native records lack it


@dataclass(slots=True)
class Run:
    """A thread's turn on a CPU."""
    tid: int
    cpu: int
    start_ns: int
    end_ns: int
    end_state: str


@dataclass(slots=True)
class Track:
    """One that Perfetto's protobuf describes. A slice on it has the track's id as its tid."""
    name: str
    beside_tid: int | None
    group: str | None


@dataclass
class Trace:
    """Slices and instants are in time order within each thread; the other lists overall."""
    slices: list[Slice] = field(default_factory=list)
    instants: list[Instant] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)
    paths: list[CriticalPath] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    wakings: list[Waking] = field(default_factory=list)
    process_names: dict[int, str] = field(default_factory=dict)
    thread_names: dict[int, str] = field(default_factory=dict)
    thread_pids: dict[int, int] = field(default_factory=dict)
    tracks: dict[int, Track] = field(default_factory=dict)
    raised: list[tuple[int, int]] = field(default_factory=list)  # pid and tid or 0; first is top
    verdict: list[Slice] = field(default_factory=list)  # not in `slices`, which they repeat
    sched_records: str | None = None  # "perfetto" or "native"

    def select(self, category: str | None = None, name: str | None = None,
               tid: int | None = None) -> list[Slice]:
        return [s for s in self.slices if category in (None, s.category)
                and name in (None, s.name) and tid in (None, s.tid)]

    def runs(self, tid: int | None = None) -> list[Run]:
        """Of one thread, or of all but the idle task; in order of their ends."""
        since_ns: dict[int, int] = {}
        runs = []
        for switch in self.switches:
            if switch.tid and tid in (None, switch.tid):
                runs.append(Run(switch.tid, switch.cpu, since_ns[switch.cpu], switch.time_ns,
                                switch.state))
            since_ns[switch.cpu] = switch.time_ns
        return runs


def read(path: Path | str) -> Trace:
    return parse(Path(path).read_bytes())


def parse(data: bytes) -> Trace:
    was_collecting = gc.isenabled()
    gc.disable()  # it would walk the millions of new objects again and again
    try:
        return _Reader(_gunzip(data) if data[:2] == b"\x1f\x8b" else data).read()
    except (KeyError, IndexError, ValueError, zlib.error) as error:
        raise FormatError(f"malformed or undefined: {error!r}") from error
    finally:
        if was_collecting:
            gc.enable()


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise FormatError(problem)


def _gunzip(data: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    plain = inflater.decompress(data)
    _require(inflater.eof, "gzip is cut short")
    _require(not inflater.unused_data, "gzip has more than one member")
    return plain


def _signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


class _Reader:
    """`at` is the index of the next word. A parser must leave it at the end of its record."""

    def __init__(self, data: bytes) -> None:
        _require(len(data) % 8 == 0, "the length is not a whole number of words")
        self.data = data
        self.words = memoryview(data).cast("Q")
        self.at = 0
        self.trace = Trace()
        self.strings = {0: ""}
        self.threads: dict[int, tuple[int, int]] = {}
        self.stacks: dict[tuple[int, int], list[Slice]] = {}
        self.last_ns: dict[tuple[int, int], int] = {}
        self.last_native_ns = 0
        self.blobs: list[bytes] = []
        self.last_point: Instant | None = None  # the latest culprit's instant, until its flow
        self.open_flow: tuple[int, Instant] | None = None

    def read(self) -> Trace:
        words = self.words
        _require(words and words[0] == MAGIC, "no magic number")
        parsers = {1: self.init, 2: self.string, 3: self.thread, 4: self.event, 5: self.blob,
                   7: self.object_name, 8: self.scheduling}
        start, count = 1, len(words)
        while start < count:
            header = words[start]
            end = start + (header >> 4 & 0xfff)
            if not start < end <= count or header & 0xf not in parsers:
                raise FormatError(f"bad record header {header:#x} at byte {start * 8}")
            self.at = start + 1
            parsers[header & 0xf](header)
            if self.at != end:
                raise FormatError(f"the record at byte {start * 8} has the wrong length")
            start = end
        self.read_packets()
        _require(not any(self.stacks.values()), "a slice is never ended")
        _require(all(path.has_ended for path in self.trace.paths) and not self.open_flow,
                 "a flow is never ended")
        self.check_switches()
        return self.trace

    def word(self) -> int:
        self.at += 1
        return self.words[self.at - 1]

    def padded(self, size: int) -> bytes:
        start = self.at * 8
        self.at += (size + 7) // 8
        _require(not any(self.data[start + size:self.at * 8]), "padding is not zero")
        return self.data[start:start + size]

    def text(self, ref: int) -> str:
        return self.padded(ref & 0x7fff).decode() if ref & 0x8000 else self.strings[ref]

    def args(self, count: int) -> Args:
        args: Args = {}
        for _ in range(count):
            start = self.at
            header = self.word()
            name = self.text(header >> 16 & 0xffff)
            args[name] = self.value(header & 0xf, header >> 32)
            if self.at != start + (header >> 4 & 0xfff):
                raise FormatError(f"the argument at byte {start * 8} has the wrong length")
        _require(len(args) == count, "two arguments share a name")
        return args

    def value(self, kind: int, small: int) -> Value:
        if kind == 1:
            return _signed(small, 32)
        if kind in (4, 7, 8):
            return self.word()
        if kind == 3:
            return _signed(self.word(), 64)
        if kind == 5:
            return float(struct.unpack("<d", self.padded(8))[0])
        if kind == 6:
            return self.text(small & 0xffff)
        return {0: None, 2: small, 9: bool(small & 1)}[kind]

    def init(self, header: int) -> None:
        _require(self.word() == 10**9, "ticks are not nanoseconds")

    def string(self, header: int) -> None:
        _require(header >> 16 & 0x7fff, "string 0 is redefined")
        self.strings[header >> 16 & 0x7fff] = self.padded(header >> 32 & 0x7fff).decode()

    def thread(self, header: int) -> None:
        _require(header >> 16 & 0xff, "thread 0 is defined")
        self.threads[header >> 16 & 0xff] = (self.word(), self.word())

    def flow(self, kind: int, flow_id: int, thread: tuple[int, int], time_ns: int) -> None:
        """From a culprit's instant to its stall; or from a request through its instants."""
        trace, stack = self.trace, self.stacks.get(thread)
        if kind == 8:
            _require(flow_id == len(trace.flows) + len(trace.paths) + 1,
                     "a flow's id is out of turn")
            if point := self.last_point:
                _require((point.tid, point.time_ns) == (thread[1], time_ns),
                         "a flow does not begin at its instant")
                self.open_flow, self.last_point = (flow_id, point), None
            else:
                _require(stack and stack[-1].start_ns == time_ns,
                         "a flow does not begin at its slice")
                trace.paths.append(CriticalPath(self.stacks[thread][-1], flow_id))
        elif self.open_flow:
            begun_id, culprit = self.open_flow
            _require(kind == 10 and flow_id == begun_id and time_ns >= culprit.time_ns and
                     stack and stack[-1].category == "stall", "a flow does not end in its stall")
            trace.flows.append(Flow(culprit, self.stacks[thread][-1]))
            self.open_flow = None
        else:
            path = trace.paths[-1]
            last = path.waypoints[-1]
            _require((flow_id, thread[1], time_ns) == (path.flow_id, last.tid, last.time_ns),
                     "a flow misses its instant")
            path.has_ended = kind == 10

    def flow_instant(self, instant: Instant) -> None:
        """These come after the calls of their thread, so are not in its order of time."""
        if instant.category == "culprit":
            self.last_point = instant
            return
        path = self.trace.paths[-1]
        _require(not path.has_ended, "a flow goes on after its end")
        _require(all(instant.time_ns >= last.time_ns for last in path.waypoints[-1:]),
                 "a flow runs backwards")
        path.waypoints.append(instant)

    def event(self, header: int) -> None:
        time_ns = self.word()
        ref = header >> 24 & 0xff
        thread = self.threads[ref] if ref else (self.word(), self.word())
        category = self.text(header >> 32 & 0xffff)
        name = self.text(header >> 48)
        args = self.args(header >> 20 & 0xf) if header & 0xf00000 else {}
        kind = header >> 16 & 0xf
        if kind == 1:
            self.trace.counters.append(Counter(thread[0], self.word(), name, time_ns, args))
        elif kind in (8, 9, 10):
            self.flow(kind, self.word(), thread, time_ns)
        else:
            self.edge(kind, thread, category, name, time_ns, args)

    def edge(self, kind: int, thread: tuple[int, int], category: str, name: str, time_ns: int,
             args: Args) -> None:
        """A begin, an end or an instant, by FXT's numbers."""
        if kind == 0 and category in ("culprit", "request"):
            self.flow_instant(Instant(*thread, category, name, time_ns, None, args))
            return
        if time_ns < self.last_ns.get(thread, 0):
            raise FormatError(f"time runs backwards on thread {thread} at {time_ns}")
        self.last_ns[thread] = time_ns
        stack = self.stacks.setdefault(thread, [])
        parent = stack[-1] if stack else None
        if kind == 2 and len(stack) < MAX_DEPTH:
            begun = Slice(thread[0], thread[1], category, name, time_ns, time_ns, len(stack),
                          parent, args)
            stack.append(begun)
            (self.trace.verdict if category == "verdict" else self.trace.slices).append(begun)
            if category == "request" and parent:
                self.trace.paths[-1].steps.append(begun)
        elif kind == 3 and parent:
            stack.pop().end_ns = time_ns
            parent.args.update(args)
        elif kind == 0:
            self.trace.instants.append(Instant(*thread, category, name, time_ns, parent, args))
        else:
            raise FormatError(f"an event of kind {kind} at depth {len(stack)}, at {time_ns}")

    def blob(self, header: int) -> None:
        _require(header >> 48 & 0xff == 3, "a blob is not Perfetto's protobuf")
        self.text(header >> 16 & 0xffff)
        self.blobs.append(self.padded(header >> 32 & 0x7fff))

    def object_name(self, header: int) -> None:
        number = self.word()
        name = self.text(header >> 24 & 0xffff)
        args = self.args(header >> 40 & 0xf)
        kind = header >> 16 & 0xff
        {1: self.trace.process_names, 2: self.trace.thread_names}[kind][number] = name
        if kind == 2:
            self.trace.thread_pids[number] = _integer(args["process"])

    def scheduling(self, header: int) -> None:
        self.trace.sched_records = "native"
        cpu, time_ns, tid = header >> 20 & 0xffff, self.word(), self.word()
        _require(time_ns >= self.last_native_ns, "scheduling records are out of order")
        self.last_native_ns = time_ns
        if header >> 60 == 2:
            waker = _integer(self.args(header >> 16 & 0xf)["waker"])
            self.trace.wakings.append(Waking(time_ns, tid, waker, cpu, None))
            return
        _require(header >> 60 == 1, "unknown scheduling record")
        next_tid = self.word()
        args = self.args(header >> 16 & 0xf)
        for side, weight in (tid, args["outgoing_weight"]), (next_tid, args["incoming_weight"]):
            _require((side == 0) == (weight == IDLE_WEIGHT), "the idle task is not marked")
            _require(side == 0 or side in self.trace.thread_names, "a switch precedes a name")
        self.trace.switches.append(
            Switch(time_ns, cpu, tid, NATIVE_STATES[header >> 36 & 0xf], next_tid,
                   _integer(args["incoming_weight"]) if next_tid else None))

    def read_packets(self) -> None:
        last_switches: dict[int, Switch] = {}
        packets = list(protobuf.repeated(b"".join(self.blobs), 1))
        messages = list(map(protobuf.Message, packets))
        threads = self.describe_tracks([protobuf.Message(message.parts[60])
                                        for message in messages if 60 in message.parts])
        for packet, message in zip(packets, messages):
            if 11 in message.parts:
                self.track_event(threads, message.numbers[8], message.parts[11])
            for bundle in protobuf.repeated(packet, 1):
                _require(self.trace.sched_records != "native", "both scheduling encodings")
                self.trace.sched_records = "perfetto"
                cpu = protobuf.Message(bundle).numbers[1]
                for event in protobuf.repeated(bundle, 2):
                    self.ftrace_event(cpu, protobuf.Message(event), last_switches)
        self.trace.switches.sort(key=attrgetter("time_ns"))
        self.trace.wakings.sort(key=attrgetter("time_ns"))

    def describe_tracks(self, described: list[protobuf.Message]) -> dict[int, tuple[int, int]]:
        """The pid and tid that stand for each uuid."""
        by_uuid = {track.numbers[1]: track for track in described}
        _require(len(by_uuid) == len(described), "a track is described twice")
        threads, ranks = {}, {}
        for uuid, track in by_uuid.items():
            if task := track.parts.get(4) or track.parts.get(3):
                ids = protobuf.Message(task).numbers
                threads[uuid] = ids[1], ids.get(2, 0)
                if 12 in track.numbers:
                    _require(by_uuid[0].numbers == {1: 0, 19: 1, 20: 1}, "ranks are not in force")
                    ranks[threads[uuid]] = _signed(track.numbers[12], 64)
        self.trace.raised = sorted(ranks, key=ranks.__getitem__)
        for uuid, track in by_uuid.items():
            if parent := track.numbers.get(5):
                group = None if parent in threads else by_uuid[parent].parts[2].decode()
                pid, tid = threads.get(parent, (MADE_UP_IDS, 0))
                self.trace.tracks[uuid] = Track(track.parts[2].decode(), tid or None, group)
                self.trace.thread_names[uuid] = self.trace.tracks[uuid].name
                threads[uuid] = pid, uuid
        return threads

    def track_event(self, threads: dict[int, tuple[int, int]], time_ns: int, data: bytes) -> None:
        event = protobuf.Message(data)
        args: Args = {}
        for arg in map(protobuf.Message, protobuf.repeated(data, 4)):
            key = arg.parts[10].decode()
            _require(key not in args, "two arguments share a name")
            args[key] = (arg.parts[6].decode() if 6 in arg.parts else
                         _signed(arg.numbers[4], 64) if 4 in arg.numbers else bool(arg.numbers[2]))
        kind, thread = {1: 2, 2: 3, 3: 0}[event.numbers[9]], threads[event.numbers[11]]
        if kind != 3:
            self.edge(kind, thread, event.parts[22].decode(), event.parts[23].decode(), time_ns,
                      args)
        if flow_id := event.numbers.get(47):
            is_new = flow_id > len(self.trace.flows) + len(self.trace.paths)
            self.flow(8 if is_new else 9, flow_id, thread, time_ns)
        elif flow_id := event.numbers.get(48):
            self.flow(10, flow_id, thread, time_ns)
        if kind == 3:
            self.edge(kind, thread, "", "", time_ns, args)

    def ftrace_event(self, cpu: int, event: protobuf.Message,
                     last_switches: dict[int, Switch]) -> None:
        time_ns = event.numbers[1]
        [(kind, content)] = event.parts.items()
        fields = protobuf.Message(content).numbers
        if kind == 4:
            last_switches[cpu] = Switch(time_ns, cpu, fields[2], FTRACE_STATES[fields[4]],
                                        fields[6], _signed(fields[7], 64) if fields[6] else None)
            self.trace.switches.append(last_switches[cpu])
        elif kind == 20:
            self.trace.wakings.append(Waking(time_ns, fields[2], event.numbers[2], fields[5], cpu))
        else:
            _require(kind == 18 and last_switches[cpu].tid == fields[1], "stray ftrace event")
            last_switches[cpu].io_wait = bool(fields[3])

    def check_switches(self) -> None:
        running: dict[int, int] = {}
        for switch in self.trace.switches:
            if switch.cpu >= 4096 or running.get(switch.cpu, 0) != switch.tid:
                raise FormatError(f"{switch} does not follow from the one before")
            running[switch.cpu] = switch.next_tid
        _require(not any(running.values()), "a thread never leaves its CPU")


def _integer(value: Value) -> int:
    if not isinstance(value, int):
        raise FormatError(f"{value!r} is not an integer")
    return value
