"""One thread of the captured program, stopped in a callback. shim/c/relay.c is the other end."""

import socket
import struct
from collections.abc import Callable

from warploom.errors import WarploomError

STARTED, INJECTED = 1 << 16, (1 << 16) + 1  # the relay's own domains
_RESUME, _READ, _WRITE, _CALL = range(4)
_EVENT = 1
_MESSAGE, _COMMAND = struct.Struct("5Q"), struct.Struct("8Q")
_SCRATCH_BYTES = 4096
_RTLD_NOW = 2


class RemoteThread:
    def __init__(self, channel: socket.socket, on_event: Callable[[int, int, int], None]) -> None:
        self._channel, self._on_event = channel, on_event
        self._incoming = channel.makefile("rb")
        _, self._dlopen, self._dlsym, self.callback, self.scratch = _MESSAGE.unpack(self._receive(_MESSAGE.size))
        self._functions: dict[tuple[str, str], int] = {}

    def serve(self) -> None:
        """Handles events until the thread ends, which raises ConnectionError."""
        self._next_result()

    def read(self, address: int, size: int) -> bytes:
        self._command(_READ, address, size)
        return self._receive(size)

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def word(self, address: int) -> int:
        return self.unpack("Q", address)[0]

    def text(self, address: int) -> str:
        return self.read(address, self.call("", "strlen", address)).decode(errors="replace")

    def call(self, library: str, name: str, *arguments: int | str) -> int:
        """Calls a function of up to six integers or strings. No library means the C library."""
        if (library, name) not in self._functions:
            handle = library and self._call(self._dlopen, library, _RTLD_NOW)
            if handle == 0 or not (address := self._call(self._dlsym, handle or 0, name)):
                raise WarploomError(f"cannot find {name} in {library or 'the C library'}")
            self._functions[library, name] = address
        return self._call(self._functions[library, name], *arguments)

    def _call(self, function: int, *arguments: int | str) -> int:
        words = [self._put(each) if isinstance(each, str) else each % 2**64 for each in arguments]
        self._command(_CALL, function, *words)
        return self._next_result()

    def _put(self, text: str) -> int:
        """A call has at most one string. It goes after the words of `scratch` that callers use for results."""
        address: int = self.scratch + 64
        content = text.encode() + b"\0"
        if len(content) > _SCRATCH_BYTES - 64:
            raise WarploomError(f"the name {text[:40]}... is too long")
        self._command(_WRITE, address, len(content))
        self._channel.sendall(content)
        return address

    def _next_result(self) -> int:
        """A call into the driver can cause callbacks of its own."""
        while (message := _MESSAGE.unpack(self._receive(_MESSAGE.size)))[0] == _EVENT:
            self._on_event(*message[1:4])
            self._command(_RESUME)
        return int(message[1])

    def _command(self, *words: int) -> None:
        self._channel.sendall(_COMMAND.pack(*words, *[0] * (8 - len(words))))

    def _receive(self, size: int) -> bytes:
        content: bytes = self._incoming.read(size)
        if len(content) < size:
            raise ConnectionError
        return content
