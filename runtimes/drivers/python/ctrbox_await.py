"""Top-level await. A session keeps one event loop, so that its tasks and servers outlast a call."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import ctrbox_wire
from ctrbox_run import CO_COROUTINE

CO_ASYNC_GENERATOR = 0x200
NESTED_LOOP_ERRORS = ("from a running event loop", "loop is already running", "while another loop is running")

loop = asyncio.new_event_loop()


def called_from_top_level() -> bool:
    """Say whether the nearest coroutine on the stack is the call's own code, and not one of its async functions."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR):
        frame = frame.f_back
    return frame is not None and (frame.f_code.co_name == "<module>" or frame.f_globals is globals())


def allow_at_top_level(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that runs an event loop, so that top-level code can call it while our loop waits."""

    @functools.wraps(function)
    def wrapper(*args: object, **options: object) -> Any:
        if asyncio._get_running_loop() is not loop or not called_from_top_level():
            return function(*args, **options)
        task: Any = asyncio.current_task()
        asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        try:
            return function(*args, **options)
        finally:
            asyncio.set_event_loop(loop)
            asyncio._set_running_loop(loop)
            asyncio._enter_task(loop, task)

    return wrapper


real_asyncio_run = asyncio.run
asyncio.run = allow_at_top_level(asyncio.run)
asyncio.BaseEventLoop.run_until_complete = allow_at_top_level(  # type: ignore[method-assign]
    asyncio.BaseEventLoop.run_until_complete
)


def run(codes: list[CodeType], names: dict[str, object]) -> object:
    """Run the codes in turn as one task, and return the last one's value."""
    global loop

    async def evaluate() -> object:
        value = None
        for code in codes:
            value = eval(code, names)
            if code.co_flags & CO_COROUTINE:
                value = await value
        return value

    # An earlier call may have had "from asyncio import run".
    names.update({name: asyncio.run for name, value in list(names.items()) if value is real_asyncio_run})
    if loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    earlier = asyncio.all_tasks(loop)
    task = loop.create_task(evaluate())
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        cancel(asyncio.all_tasks(loop) - earlier)
        raise
    except RuntimeError as error:
        if str(error).endswith(NESTED_LOOP_ERRORS):
            ctrbox_wire.note(
                "Code with a top-level await already runs in an event loop. "
                "Use await in place of the call that failed, or remove every top-level await."
            )
        raise


def cancel(tasks: set[asyncio.Task[object]]) -> None:
    """Cancel the tasks, and let their clean-up run."""
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))


def idle() -> None:
    """Run the loop until the next request arrives."""
    if loop.is_closed():
        return
    arrived = loop.create_future()

    def wake() -> None:
        loop.remove_reader(ctrbox_wire.REQUESTS)
        arrived.set_result(None)

    loop.add_reader(ctrbox_wire.REQUESTS, wake)
    while not arrived.done():
        # A task may exit or stop the loop. That ends neither the session nor the other tasks.
        with contextlib.suppress(SystemExit, KeyboardInterrupt, RuntimeError):
            loop.run_until_complete(arrived)


def close() -> None:
    """End a one-shot's loop as asyncio.run would."""
    if not loop.is_closed():
        cancel(asyncio.all_tasks(loop))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
