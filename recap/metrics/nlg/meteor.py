"""METEOR 1.5, from the Java program that pycocoevalcap ships.

pycocoevalcap's own wrapper waits for ever on a program that has stalled, and hides the per-study counts, so this
module talks to the program itself. One process serves every call, because it takes seconds to load.
"""

import atexit
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np

from recap.core.console import progress
from recap.metrics.ratios import share

TIMEOUT_SECONDS = 60.0  # For any one answer. The first includes loading.

# A line of counts: both lengths, both counts of function words, four counts for each of the four kinds of match
# (content words in the draft and in the reference, then function words likewise), chunks, and both counts of matches.
COUNTS = 23
_CHUNKS = 20

# What one request may cost, as `_pieces` reckons it: about a second, or two ordinary reports of 400 words each.
_MAX_WORK = 20_000_000
_LEAST_STEPS = 50  # One step sets the peak memory, so a short reference makes no room for a longer loop.
_TOKEN = re.compile(r"[^\W_]+|\S")

# The English parameters of Denkowski and Lavie (2014). Matches are exact, by stem, by synonym or by paraphrase.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


class MeteorUnavailable(Exception):
    """The message says why, and what would help."""


class _Program:
    def __init__(self, java: str) -> None:
        jar = Path(str(files("pycocoevalcap.meteor") / "meteor-1.5.jar"))
        # Without -Xmn, garbage fills hundreds of megabytes before any is collected.
        options = ["-Xmx2G", "-Xmn48m", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]
        self._stalled = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        try:
            self._process = subprocess.Popen(
                [java, *options, "-jar", jar.name, "-", "-", "-stdio", "-l", "en", "-norm"],
                cwd=jar.parent,  # The program cannot find its data under a path that has spaces.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,  # `java` may be a script, whose children must end with it.
            )
        except OSError as error:
            self._errors.close()
            raise MeteorUnavailable(f"{java} cannot be run ({error.strerror}). Install Java again.") from None

    def counts(self, hypothesis: str, reference: str) -> list[float]:
        answer = self._ask(f"SCORE ||| {_one_field(reference)} ||| {_one_field(hypothesis)}\n")
        with suppress(ValueError):
            if len(counts := [float(count) for count in answer.split()]) == COUNTS:
                return counts
        if self._stalled:
            raise MeteorUnavailable(f"Java gave no answer within {TIMEOUT_SECONDS:g} seconds, and was stopped.")
        self._errors.seek(0)
        out_of_memory = b"OutOfMemory" in self._errors.read(100_000)
        cause = "ran out of memory" if out_of_memory else "gave an unexpected answer" if answer else "stopped early"
        raise MeteorUnavailable(f"Java {cause}. Check that `java -version` works and that 2 GB of memory are free.")

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def _ask(self, line: str) -> bytes:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(TIMEOUT_SECONDS, self._give_up)
        watchdog.start()
        try:
            self._process.stdin.write(line.encode(errors="replace"))
            self._process.stdin.flush()
            return self._process.stdout.readline()
        except OSError:
            return b""
        finally:
            watchdog.cancel()

    def _give_up(self) -> None:
        self._stalled = True
        self._kill()

    def _kill(self) -> None:
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()

    def close(self) -> None:
        if self._process.returncode is None:  # Once it has been waited for, its id may be another process's.
            self._kill()
        for stream in (self._process.stdin, self._process.stdout, self._errors):
            with suppress(OSError):
                if stream:
                    stream.close()
        self._process.wait()


def _one_field(text: str) -> str:
    """A line break would end the request, and ||| the field."""
    return " ".join(text.replace("|||", " ").split())


def _pieces(hypothesis: str, reference: str) -> Iterator[tuple[str, str]]:
    """The pair itself, or where it would cost too much, its halves, halved in turn.

    At each word of the reference the program tries every match in the draft, and copies the whole alignment for each.
    That is cubic in the length of a text that repeats itself.
    """
    draft, truth = (list(_TOKEN.finditer(text)) for text in (hypothesis, reference))
    matches = max(Counter(token[0].lower() for token in draft).values(), default=0)
    if matches * max(len(truth), _LEAST_STEPS) * (len(draft) + len(truth)) <= _MAX_WORK:
        yield hypothesis, reference
        return
    draft_cut, truth_cut = (tokens[len(tokens) // 2].start() if tokens else 0 for tokens in (draft, truth))
    yield from _pieces(hypothesis[:draft_cut], reference[:truth_cut])
    yield from _pieces(hypothesis[draft_cut:], reference[truth_cut:])


_program: _Program | None = None
_lock = threading.Lock()


@atexit.register
def stop_meteor() -> None:
    """End the Java process and free its memory. The next score starts another."""
    global _program
    if _program is not None:
        _program.close()
        _program = None


def meteor_counts(hypotheses: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """[studies, COUNTS], ready to be summed. Raises MeteorUnavailable."""
    global _program
    pairs = list(zip(hypotheses, references, strict=True))
    totals, known = np.zeros((len(pairs), COUNTS)), dict[tuple[str, str], np.ndarray]()
    with _lock, progress("METEOR", len(pairs)) as advance:
        if _program is not None and _program.has_ended():
            stop_meteor()
        if _program is None:
            if (java := shutil.which("java")) is None:
                raise MeteorUnavailable("Java is not on the PATH. Install a Java runtime, version 8 or later.")
            _program = _Program(str(Path(java).absolute()))
        try:
            for total, pair in zip(totals, pairs, strict=True):
                for piece in _pieces(*pair):
                    if piece not in known:
                        known[piece] = _summable(_program.counts(*piece))
                    total += known[piece]
                advance()
        except BaseException:
            stop_meteor()  # An answer still on its way would be taken for the next study's.
            raise
    return totals


def _summable(counts: list[float]) -> np.ndarray:
    """A draft that matches its reference in one chunk pays no penalty for fragments."""
    if counts[_CHUNKS] == 1 and counts[-2:] == counts[:2]:
        counts[_CHUNKS] = 0
    return np.array(counts)


def meteor_of_totals(totals: np.ndarray) -> np.ndarray:
    """METEOR, [...], from `meteor_counts` summed over studies, [..., COUNTS]."""
    lengths, function_words = totals[..., :2], totals[..., 2:4]
    matches = _MATCH_WEIGHTS @ totals[..., 4:_CHUNKS].reshape(*totals.shape[:-1], 4, 4)
    matched = _DELTA * matches[..., :2] + (1 - _DELTA) * matches[..., 2:]
    shares = share(matched, _DELTA * (lengths - function_words) + (1 - _DELTA) * function_words)
    precision, recall = shares[..., 0], shares[..., 1]
    mean = share(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall)
    fragmentation = share(totals[..., _CHUNKS], totals[..., -2:].mean(axis=-1))
    return mean * (1 - _GAMMA * fragmentation**_BETA)
