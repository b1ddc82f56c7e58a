"""Runs the program with the relay in it, and answers the callbacks of all its threads."""

import os
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from warploom.errors import InputError, WarploomError
from warploom.host.capture.driver import Driver
from warploom.host.capture.process import Call, Process, Request, Steps
from warploom.host.capture.remote import INJECTED, STARTED, RemoteThread
from warploom.host.capture.steering import steer
from warploom.host.shim.library import relay_library
from warploom.host.shim.protocol import accept, listen
from warploom.isa.binary.cubin import Cubin
from warploom.support.processes import die_with_parent

# From cupti_callbacks.h.
_DRIVER_DOMAIN, _RESOURCE_DOMAIN = 1, 3
_MODULE_LOADED, _MODULE_UNLOADING = 6, 7
_CALLBACK_DATA, _RESOURCE_DATA, _MODULE_DATA = "I4Q", "3Q", "I2Q"
_MOST_DRIVER_CALLS = 1536
_PER_THREAD = "_ptsz"


class Session:
    def __init__(self, request: Request, cupti: str) -> None:
        self.request, self.cupti = request, cupti
        self.processes: dict[int, Process] = {}

    def run(self, command: Sequence[str]) -> int:
        """The program's exit status, or minus the signal that ended it."""
        name, relay = f"warploom-{os.urandom(12).hex()}", str(relay_library())
        if " " in relay or ":" in relay:
            raise WarploomError(f"the loader cannot preload {relay}; set WARPLOOM_CACHE to a path with no ' ' or ':'")
        preload = f"{os.environ.get('LD_PRELOAD', '')} {relay}".strip()
        environment = {**os.environ, "WARPLOOM_CAPTURE": name, "CUDA_INJECTION64_PATH": relay, "LD_PRELOAD": preload}
        listener = listen(name)
        try:
            program = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=die_with_parent)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        status = program.wait()
        if not self.processes:
            self.request.fail("the program never started NVIDIA's driver; capturing needs a real GPU")
        else:
            for complaint in self.request.unmatched.complaints():
                self.request.fail(complaint)
        return status

    def _accept(self, listener: socket.socket) -> None:
        while True:
            if accepted := accept(listener):
                threading.Thread(target=self._serve, args=accepted, daemon=True).start()

    def _serve(self, channel: socket.socket, pid: int) -> None:
        with channel, suppress(ConnectionError):
            _Callbacks(self, channel, pid).serve()


class _Callbacks:
    """Those of one thread."""

    def __init__(self, session: Session, channel: socket.socket, pid: int) -> None:
        self._session, self._pid = session, pid
        self._thread = RemoteThread(channel, self._handle)
        self._open: list[tuple[Call, Steps] | None] = []  # calls that have begun and not ended
        self._is_ours = False  # whether the driver is working for a hook

    def serve(self) -> None:
        try:
            self._thread.serve()
        finally:
            for _, steps in filter(None, self._open):
                steps.close()

    def _handle(self, domain: int, which: int, data: int) -> None:
        try:
            if domain == STARTED:
                steer(self._thread)
            elif domain == INJECTED:
                self._subscribe()
            elif domain == _RESOURCE_DOMAIN:
                self._module_changed(which, data)
            elif not self._is_ours:
                self._driver_called(data)
        except WarploomError as error:
            self._session.request.fail(f"cannot capture: {error}")

    def _cupti(self, name: str, *arguments: int) -> int:
        return self._thread.call(self._session.cupti, name, *arguments) % 2**32

    def _subscribe(self) -> None:
        thread, processes = self._thread, self._session.processes
        process = processes[self._pid] = Process(self._session.request, len(processes))
        steer(thread)
        if status := self._cupti("cuptiSubscribe", thread.scratch, thread.callback, 0):
            raise WarploomError(f"CUPTI refuses with error {status}; is another profiler at work?")
        subscriber, hooks = thread.word(thread.scratch), process.hooks()
        wanted = [(_RESOURCE_DOMAIN, _MODULE_LOADED), (_RESOURCE_DOMAIN, _MODULE_UNLOADING)]
        for which in range(1, _MOST_DRIVER_CALLS):
            exists = not self._cupti("cuptiGetCallbackName", _DRIVER_DOMAIN, which, thread.scratch)
            if exists and thread.text(thread.word(thread.scratch)).removesuffix(_PER_THREAD) in hooks:
                wanted.append((_DRIVER_DOMAIN, which))
        for domain, which in wanted:
            if status := self._cupti("cuptiEnableCallback", 1, subscriber, domain, which):
                raise WarploomError(f"CUPTI refuses a callback with error {status}")

    def _module_changed(self, which: int, data: int) -> None:
        thread, cubins = self._thread, self._session.processes[self._pid].cubins
        number, size, address = thread.unpack(_MODULE_DATA, thread.unpack(_RESOURCE_DATA, data)[2])
        if which == _MODULE_UNLOADING:
            cubins.pop(number, None)
            return
        with suppress(InputError):  # it matters only if a chosen kernel is then in no module
            cubins[number] = Cubin(thread.read(address, size))
        for call, _ in filter(None, self._open):
            call.loaded.append(number)

    def _driver_called(self, data: int) -> None:
        thread = self._thread
        has_ended, name_at, given, result, symbol = thread.unpack(_CALLBACK_DATA, data)
        self._is_ours = True
        try:
            if not has_ended:
                name, suffix, _ = thread.text(name_at).partition(_PER_THREAD)
                call = Call(Driver(thread), name, suffix, given, symbol, [])
                self._open.append(None)
                next(steps := self._session.processes[self._pid].hooks()[name](call))
                self._open[-1] = call, steps
            elif self._open and (begun := self._open.pop()):
                if thread.unpack("I", result)[0]:
                    begun[1].close()
                next(begun[1], None)
        finally:
            self._is_ours = False
