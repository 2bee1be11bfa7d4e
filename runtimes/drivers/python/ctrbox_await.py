"""Top-level await. A session keeps one event loop, so that its tasks and servers outlast a call."""

from __future__ import annotations

import asyncio
import contextlib
from types import CodeType

import ctrbox_wire
from ctrbox_run import CO_COROUTINE

loop = asyncio.new_event_loop()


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
