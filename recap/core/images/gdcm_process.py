"""Runs GDCM in a process of its own, because it answers some damaged files by aborting.

The process is this file run as a script. It serves one file after another, and ends when its input closes. A process
pool would run the user's main script again, and cannot start within a data loader's worker.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from io import BytesIO

import numpy as np

_SECONDS_TO_DECODE = 120


class _Decoder:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def decode(self, content: bytes, syntax: str) -> np.ndarray:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                pipe, command = subprocess.PIPE, [sys.executable, "-P", __file__]
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            assert self._process.stdin and self._process.stdout
            watchdog = threading.Timer(_SECONDS_TO_DECODE, self._process.kill)
            watchdog.start()
            try:
                pickle.dump((content, str(syntax)), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except BaseException:
                self.stop()  # Even after an interruption, the next file must not get this one's pixels.
                raise
            finally:
                watchdog.cancel()

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


_decoders: dict[int, _Decoder] = {}  # By process id: a forked data loader must not share its parent's pipes.


def decode_with_gdcm(content: bytes, syntax: str) -> np.ndarray:
    """The stored values of a DICOM file. Raises if the decoder fails."""
    return _decoders.setdefault(os.getpid(), _Decoder()).decode(content, syntax)


@atexit.register
def _stop() -> None:
    if decoder := _decoders.get(os.getpid()):
        decoder.stop()


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # GDCM prints.

    from pydicom import dcmread
    from pydicom.pixels import pixel_array

    while True:
        content, syntax = pickle.load(sys.stdin.buffer)
        dataset = dcmread(BytesIO(content), force=True)
        dataset.file_meta.TransferSyntaxUID = syntax
        pickle.dump(pixel_array(dataset, decoding_plugin="gdcm"), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
