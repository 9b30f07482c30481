"""Runs work on several threads. It avoids concurrent.futures, whose import would add 10 ms to every probe."""

import os
from collections.abc import Callable, Iterable
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def in_parallel(work: Callable[[T], R], items: Iterable[T], width: int = 0) -> list[R]:
    """Call `work` on each item and return the results in order. Use `width` threads, or else one for each core.

    After a call fails, no further item is started. The failure is raised once the running calls have ended.
    """
    waiting = list(enumerate(items))
    queue = iter(waiting)
    results: dict[int, R] = {}
    failures: list[BaseException] = []

    def serve() -> None:
        try:
            for number, item in queue:
                if not failures:
                    results[number] = work(item)
        except BaseException as failure:
            failures.append(failure)

    threads = [Thread(target=serve, daemon=True) for _ in range(min(width or cores(), len(waiting)) - 1)]
    for thread in threads:
        thread.start()
    serve()
    if not any(isinstance(failure, KeyboardInterrupt) for failure in failures):
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
    return [results[number] for number, _ in waiting]
