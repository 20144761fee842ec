"""Threads for the engine, so that the event loop never waits for it."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import TypeVar, TypeVarTuple

import unsmear
from unsmear_service.refusals import Unavailable

Arguments = TypeVarTuple("Arguments")
Value = TypeVar("Value")

# More threads than cores, so that a short job shares a core with long ones instead of queueing behind them.
SPARE_THREADS = 30
INLINE_SECONDS, LONE_INLINE_SECONDS = 2e-4, 1e-3
CLOSE_SECONDS = 0.5
WARM_WAIT_SECONDS = 4  # less than the proxy in docker/nginx.conf waits


class Workers:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor((os.cpu_count() or 1) + SPARE_THREADS, "engine")
        self._last_session = ""
        compiled: Future[None] = Future()
        # A daemon, so that stopping the server does not wait for the compiler.
        Thread(target=_compile, args=(compiled,), name="compile", daemon=True).start()
        self.warm = asyncio.wrap_future(compiled)

    @property
    def is_warm(self) -> bool:
        return self.warm.done() and self.warm.exception() is None

    async def wait_until_warm(self) -> None:
        if not self.warm.done():
            await asyncio.wait([self.warm], timeout=WARM_WAIT_SECONDS)
        if not self.is_warm:
            raise Unavailable("the kernels are being compiled, which happens once after an install")

    def may_skip(self, session_id: str, seconds: float) -> bool:
        """Whether a job is better done on the event loop: it is about as short as the hop, or nobody else waits."""
        alone, self._last_session = self._last_session == session_id, session_id
        return seconds < (LONE_INLINE_SECONDS if alone else INLINE_SECONDS)

    def run(self, work: Callable[[*Arguments], Value], *args: *Arguments) -> asyncio.Future[Value]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def close(self) -> bool:
        """Returns whether the threads have ended. A frame's work cannot be interrupted, and is not waited for."""
        closing = Thread(target=self._threads.shutdown, kwargs={"cancel_futures": True}, daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)
        return not closing.is_alive()


def _compile(done: Future[None]) -> None:
    try:
        unsmear.warm_up()
        done.set_result(None)
    except Exception as error:
        done.set_exception(error)
