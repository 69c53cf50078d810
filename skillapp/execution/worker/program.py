"""A worker's life: read the setup, load the skill and say so, then answer one call at a time until the channel ends."""

from __future__ import annotations

import binascii
import builtins
import errno
import json
import os
import sys
import time

from skillapp import sdk
from skillapp.execution.worker import classes, confinement, failures
from skillapp.execution.worker.advice import advise
from skillapp.execution.worker.attachments import Attachments
from skillapp.execution.worker.frames import HEADER, LARGE_RESULT, frame, length_of, to_json, with_result_apart
from skillapp.execution.worker.loading import load_entry
from skillapp.execution.worker.message import Message
from skillapp.execution.worker.progress import Reporter
from skillapp.execution.worker.results import Unanswered, failure_body, read_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

MOST_SAMPLED = 100


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._read = os.fdopen(descriptor, "rb").read

    def receive(self) -> Any:
        header = self._read(HEADER)
        if len(header) < HEADER:
            # A skill's threads and exit handlers must not keep the process alive.
            os._exit(0)
        return json.loads(self._read(length_of(header)))

    def send(self, body: bytes) -> None:
        rest = memoryview(frame(body))
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]


class LoadedSkill:
    def __init__(self, setup: dict[str, Any]) -> None:
        self._setup = setup
        self._loop: Any = None
        self._files = Attachments(setup["file_bytes"], setup["files"], only_explicit=not setup["returns_files"])
        style = setup["entry"]["style"]
        self.target = target = _target(setup)
        self._modelled = style == "class" and getattr(target, "output_schema", None) is not None
        self._call: Callable[[Any], Any] = target
        self._entry_point = target
        if style == "class":
            skill = target()
            self._call, self._entry_point = classes.caller_of(skill), skill.execute
        elif style == "function":
            from skillapp.execution.worker.functions import Functions

            self.target = Functions(target, setup["folder"], self._wait_for)
            self._call = self.target.call
        elif style == "keywords":
            self._call = lambda arguments: target(**arguments)

    def describe(self) -> dict[str, Any]:
        entry, depth = self._setup["entry"], self._setup["depth"]
        if entry["style"] == "function":
            return {"functions": self.target.describe(entry["functions"], depth)}
        return classes.describe(self.target, depth)

    def signature(self) -> dict[str, Any] | None:
        from skillapp.execution.worker.signature import describe_signature

        if self._setup["entry"]["style"] == "command":
            return {"missing": self.target.missing}
        return describe_signature(self._entry_point, self._setup["folder"])

    def answer(self, arguments: dict[str, Any]) -> bytes:
        began = time.perf_counter()
        self._files.clear()
        try:
            result = self._call(arguments)
            if hasattr(type(result), "__await__"):
                result = self._wait_for(result)
            answer = read_result(result, self._setup["depth"], modelled=self._modelled, files=self._files)
            if self._files.listed and answer["ending"] == "answered":
                answer["files"] = self._files.listed
            # A handler was written for the console, and may rely on its other fields not reaching the caller.
            if answer["ending"] == "failed" and self._setup["entry"]["style"] == "function":
                answer["body"] = failure_body(result, self._setup["depth"])
            return self._within_limit(answer, began)
        except classes.Rejected as rejection:
            message = " ".join(f"{field['field']}: {field['message']}." for field in rejection.fields)
            answer = {"ending": "failed", "code": "INVALID_ARGUMENTS", "message": message, "fields": rejection.fields}
        except Unanswered as failure:
            answer = failure.args[0]
        except BaseException as error:
            answer = self._crash(error)
        return self._within_limit(answer, began)

    def piece_of_file(self, index: int) -> bytes:
        """The next piece of a file in the latest answer."""
        try:
            return b'{"piece":"%s"}' % binascii.b2a_base64(self._files.read(index), newline=False)
        except OSError as error:
            return to_json({"detail": str(error)})

    def _wait_for(self, result: Awaitable[Any]) -> Any:
        if self._loop is None:
            # One loop for the worker's life, since clients that a skill keeps between calls are bound to it.
            self._loop = _event_loop()
        return self._loop.run_until_complete(result)

    def _crash(self, error: BaseException) -> dict[str, Any]:
        answer: dict[str, Any] = {"ending": "crashed", "message": Message("The skill failed with an unexpected error.")}
        full = isinstance(error, OSError) and error.errno == errno.ENOSPC and confinement.filled_scratch(self._setup)
        if full or confinement.lacks_memory(error):
            _free_locals(error)
            answer |= {"message": confinement.out_of_memory(self._setup["memory_mb"], in_all=full), "spent": True}
        advice = advise(error, self._setup["folder"], self._setup["entry"]["roots"], loading=False)
        return {**answer, "detail": _advised(advice, failures.trace(error, self._setup["folder"]))}

    def _within_limit(self, answer: dict[str, Any], began: float) -> bytes:
        answer["run_ms"] = round((time.perf_counter() - began) * 1000, 3)
        limit = self._setup["result_bytes"]
        # Encoding one vast text only to measure it could cost the call its time or its memory.
        if (size := _least_size(answer.get("data"))) > limit:
            return _too_large(Message("at least {size:,}", size=size), limit, answer["run_ms"])
        body = to_json(answer)
        if len(body) > limit and answer.get("extra"):
            answer["extra"] = {
                "left_out": Message("The fields beside data would take the result over {limit:,} bytes.", limit=limit)
            }
            body = to_json(answer)
        if len(body) > limit and (size := len(body) - len(to_json({**answer, "data": 0})) + 1) > limit:
            return _too_large(f"{size:,}", limit, answer["run_ms"])
        return with_result_apart(answer, body) if len(body) > LARGE_RESULT and "data" in answer else body


def _target(setup: dict[str, Any]) -> Any:
    """The imports are late, so that a Python skill's worker does not pay for them."""
    if setup["entry"]["style"] == "command":
        from skillapp.execution.worker.command import Command

        return Command(setup)
    if setup["entry"]["style"] == "mcp":
        from skillapp.execution.worker.mcp_server import LocalServer

        return LocalServer(setup)
    return load_entry(setup["folder"], setup["entry"])


def _event_loop() -> Any:
    """The one that the skill took as it was imported, if it did."""
    import asyncio
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            if not (loop := asyncio.get_event_loop()).is_closed():
                return loop
    except RuntimeError:
        pass
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


def _advised(advice: str, trace: str) -> str:
    """The advice comes first, because the last line is what Health shows of a crash."""
    return f"{advice}\n\n{trace}" if advice else trace


def _flush_own_streams() -> None:
    """Code for Windows often wraps them to print UTF-8, and the wrapper would hold one call's text until another's."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not sys.__stdout__ and stream is not sys.__stderr__:
            try:
                stream.flush()
            except Exception:
                continue  # it may be closed, or be anything


def _least_size(data: Any) -> int:
    """The characters in its outermost texts."""
    values = [data]
    for value in values:
        if type(value) in (dict, list) and len(values) + len(value) <= MOST_SAMPLED:
            values += value.values() if type(value) is dict else value
    return sum(len(value) for value in values if type(value) is str)


def _too_large(size: str, limit: int, run_ms: float) -> bytes:
    message = Message(
        "The result is {size} bytes, and the limit is {limit:,} bytes ({mebibytes:.3g} MiB).",
        size=size,
        limit=limit,
        mebibytes=limit / 2**20,
    )
    return to_json({"ending": "too_large", "message": message, "run_ms": run_ms})


def _free_locals(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and (frames := frames.tb_next):
        frames.tb_frame.clear()


def _prepare(setup: dict[str, Any]) -> None:
    os.environ.update(setup["environment"])
    time.tzset()
    if setup["packages"]:
        import site

        site.addsitedir(setup["packages"])
    # A worker starts without `site`, which is what defines these.
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.path.extend(setup["libraries"])
    sys.argv = [setup["entry"]["file"]]
    confinement.limit_memory(setup["memory_mb"], programs=setup["programs"])


def main(descriptor: int, lifeline: int) -> None:
    confinement.end_with_server(lifeline)
    confinement.keep_private(descriptor)
    confinement.yield_to_server()
    channel = Channel(descriptor)
    setup = channel.receive()
    reporter = Reporter(channel.send)
    sdk.progress_listener = reporter.report
    try:
        _prepare(setup)
        skill = LoadedSkill(setup)
        described = skill.describe() if setup["describe"] else None
        signature = skill.signature() if setup["trial"] else None
        channel.send(to_json({"loaded": True, "described": described, "signature": signature}))
    except BaseException as error:
        failure = failures.load_failure(error, setup["folder"])
        advice = advise(error, setup["folder"], setup["entry"]["roots"], loading=True)
        if not advice and confinement.lacks_memory(error):
            advice = Message("Raise memory_mb, which is {memory_mb}.", memory_mb=setup["memory_mb"])
        channel.send(to_json({**failure, "fix": advice, "detail": _advised(advice, failure["detail"])}))
        os._exit(1)
    while True:
        arguments = channel.receive()
        if type(arguments) is int:
            channel.send(skill.piece_of_file(arguments))
            continue
        with reporter:
            answer = skill.answer(arguments)
        _flush_own_streams()
        channel.send(answer)
