"""Running a blocking call from asyncio."""

import asyncio
import concurrent.futures
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)


class Threaded(Generic[S_co]):
    """The asyncio form of an object whose methods block."""

    def __init__(self, blocking: S_co) -> None:
        self._blocking = blocking


def in_thread(call: Callable[[], R]) -> asyncio.Future[R]:
    """Give a call a thread of its own. In the loop's small pool, waits would hold up the rest."""
    done: concurrent.futures.Future[R] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(call())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)


def awaitable(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[Threaded[S], P], Coroutine[Any, Any, R]]:
    """Turn a method of a blocking object into one of its Threaded form."""

    async def call(self: Threaded[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(lambda: method(self._blocking, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call
