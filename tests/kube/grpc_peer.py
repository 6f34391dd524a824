"""Enough of protocol buffers, HTTP/2 and gRPC to talk to the plugin, and to get them wrong."""

from __future__ import annotations

import ctypes
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import unquote

from harness import TIMEOUT

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
LARGEST_FRAME = 16384


def varint(number: int) -> bytes:
    rest = number >> 7
    return bytes([number & 127 | 128]) + varint(rest) if rest else bytes([number])


def pack(number: int, *values: int | str | bytes) -> bytes:
    """A field, once for each value."""
    out = []
    for value in values:
        if isinstance(value, int):
            out += [varint(number << 3), varint(value % 2**64)]
        else:
            data = value.encode() if isinstance(value, str) else value
            out += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(out)


def unpack(message: bytes) -> dict[int, list]:
    """The values of each field, as numbers or bytes."""
    place = 0

    def number() -> int:
        nonlocal place
        place += 1
        byte = message[place - 1]
        return byte if byte < 128 else byte & 127 | number() << 7

    fields = defaultdict(list)
    while place < len(message):
        key, value = number(), number()
        if key & 7:
            place += value
        fields[key >> 3].append(message[place - value : place] if key & 7 else value)
    return fields


def framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers_frame(stream: int, headers: dict[str, str], flags: int = 0) -> bytes:
    block = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items())
    return frame(HEADERS, flags | END_HEADERS, stream, block.encode())


def request_frame(stream: int, path: str) -> bytes:
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    return headers_frame(stream, {**headers, "content-type": "application/grpc"})


class HeaderReader:
    """Undoes HPACK with the system's nghttp2, which comes with the build's packages."""

    class Pair(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("value", ctypes.c_char_p),
            ("rest", ctypes.c_size_t * 3),
        )

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnghttp2.so.14")
        self._state = ctypes.c_void_p()
        self._library.nghttp2_hd_inflate_new(ctypes.byref(self._state))

    def read(self, block: bytes) -> dict[str, str]:
        headers, pair, flags = {}, self.Pair(), ctypes.c_int()
        final, emitted = 1, 2
        while not flags.value & final:
            outputs = ctypes.byref(pair), ctypes.byref(flags)
            size = ctypes.c_size_t(len(block))
            used = self._library.nghttp2_hd_inflate_hd2(self._state, *outputs, block, size, 1)
            assert used >= 0
            block = block[used:]
            if flags.value & emitted:
                headers[pair.name.decode()] = pair.value.decode()
        self._library.nghttp2_hd_inflate_end_headers(self._state)
        return headers


class CallError(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"{code}: {text}")


@dataclass
class Stream:
    headers: dict[str, str] = field(default_factory=dict)
    data: bytes = b""
    ended: bool = False
    reset: int | None = None
    window: int = 65535

    def has_message(self) -> bool:
        return len(self.data) >= 5 + int.from_bytes(self.data[1:5], "big")

    def take_message(self) -> bytes:
        end = 5 + int.from_bytes(self.data[1:5], "big")
        message, self.data = self.data[5:end], self.data[end:]
        return message


class Peer:
    """One end of a connection, which keeps to flow control."""

    def __init__(self, link: socket.socket, is_client: bool) -> None:
        self.link = link
        link.settimeout(TIMEOUT)
        self.streams: dict[int, Stream] = defaultdict(Stream)
        self._headers = HeaderReader()
        self._last_stream = -1
        if not is_client:
            assert self._receive(len(PREFACE)) == PREFACE
        link.sendall((PREFACE if is_client else b"") + frame(SETTINGS, 0, 0))

    @classmethod
    def connect(cls, path: object) -> Peer:
        link = socket.socket(socket.AF_UNIX)
        link.connect(str(path))
        return cls(link, is_client=True)

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.link.recv(size - len(data))):
                raise ConnectionError("the plugin hung up")
            data += more
        return data

    def read_frame(self) -> None:
        head = self._receive(9)
        kind, flags, number = struct.unpack(">BBI", head[3:])
        payload = self._receive(int.from_bytes(head[:3], "big"))
        stream = self.streams[number]
        if kind == HEADERS:
            stream.headers.update(self._headers.read(payload))
        elif kind == DATA and payload:
            stream.data += payload
            more = struct.pack(">I", len(payload))
            self.link.sendall(b"".join(frame(WINDOW_UPDATE, 0, n, more) for n in (0, number)))
        elif kind == WINDOW_UPDATE:
            stream.window += int.from_bytes(payload, "big")
        elif kind == RST_STREAM:
            stream.reset = int.from_bytes(payload, "big")
        elif kind == SETTINGS and not flags & ACK:
            self.link.sendall(frame(SETTINGS, ACK, 0))
        if kind in (HEADERS, DATA) and flags & END_STREAM:
            stream.ended = True

    def send(self, number: int, data: bytes, end: bool, piece: int = LARGEST_FRAME) -> None:
        both = self.streams[0], self.streams[number]
        while data:
            size = min(piece, len(data), *(stream.window for stream in both))
            if not size:
                self.read_frame()
                continue
            flags = END_STREAM if end and size == len(data) else 0
            self.link.sendall(frame(DATA, flags, number, data[:size]))
            data = data[size:]
            for stream in both:
                stream.window -= size

    def start(self, path: str, data: bytes, end: bool = True, **how: int) -> Stream:
        self._last_stream += 2
        self.link.sendall(request_frame(self._last_stream, path))
        self.send(self._last_stream, data, end, **how)
        return self.streams[self._last_stream]

    def finish(self, stream: Stream) -> bytes:
        """The only message of the answer."""
        while not stream.ended:
            self.read_frame()
        assert stream.headers[":status"] == "200"
        assert stream.headers["content-type"] == "application/grpc"
        if code := int(stream.headers["grpc-status"]):
            raise CallError(code, unquote(stream.headers["grpc-message"]))
        assert stream.has_message()
        message = stream.take_message()
        assert not stream.data
        return message

    def next_message(self, stream: Stream) -> bytes:
        while not stream.has_message():
            self.read_frame()
        return stream.take_message()
