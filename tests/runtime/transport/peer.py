"""Another process with a worker. It runs the statements that it is sent."""

import hashlib
import os
import pickle
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

from stepwatch import transport

MIB = 1 << 20


def pattern(size, seed=0):
    """Bytes whose period is no power of two, so that a misplaced batch shows."""
    period = random.Random(seed).randbytes(min(size, 1_000_003))
    data = bytearray(period) * (size // max(len(period), 1) + 1)
    del data[size:]
    return data


def digest(data):
    return hashlib.sha1(data).hexdigest()


def footprint():
    """Open descriptors, mappings of shared memory, threads, and resident MiB."""
    own = Path("/proc/self")
    return {
        "descriptors": len(list((own / "fd").iterdir())),
        "segments": (own / "maps").read_text().count("SYSV"),
        "threads": len(list((own / "task").iterdir())),
        "mib": int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20,
    }


def sockets():
    """The family and own address of each open socket."""
    found = []
    for link in list(Path("/proc/self/fd").iterdir()):
        if link.is_socket():
            with socket.socket(fileno=os.dup(int(link.name))) as one:
                found.append((one.family, one.getsockname()))
    return found


class Device:
    """Stands in for device memory: its address is one that the processor cannot touch."""

    def __init__(self, data):
        self.data = data
        self.copies = []

    def to_host(self, offset, view):
        self.copies.append(len(view))
        view[:] = memoryview(self.data)[offset : offset + len(view)]

    def to_device(self, offset, view):
        self.copies.append(len(view))
        self.data[offset : offset + len(view)] = view

    def register(self, worker, **options):
        functions = {"to_host": self.to_host, "to_device": self.to_device}
        return worker.register_device(8, len(self.data), **(functions | options))


class Peer:
    def __init__(self, prefix=(), env=None):
        self.process = subprocess.Popen(
            [*prefix, sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (env or {}),
        )

    def __call__(self, code, **values):
        """Runs statements, and returns the value of a last expression after `;`, or raises."""
        pickle.dump((code, values), self.process.stdin)
        self.process.stdin.flush()
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def offer(self, size, seed=0):
        """The descriptor of its new `region` over `data`."""
        return self(
            f"data = pattern({size}, {seed}); region = worker.register(data); region.descriptor"
        )

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Without reaping it, as a busy launcher would."""
        os.kill(self.process.pid, signal.SIGKILL)

    def close(self):
        self.resume()
        self.process.communicate(timeout=30)
        assert self.process.returncode in (0, -signal.SIGKILL)


def serve():
    names = globals() | vars(transport)
    while sys.stdin.buffer.peek(1):
        code, values = pickle.load(sys.stdin.buffer)
        names.update(values)
        *statements, last = code.split("; ")
        try:
            exec("\n".join(statements), names)
            answer = eval(last, names)
        except Exception as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve()
