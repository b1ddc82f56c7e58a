"""Connects to the Dask workers that a sweep asks for."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from warploom.errors import InputError

_CONNECT_SECONDS = 20


@contextmanager
def connected(settings: dict[str, Any]) -> Iterator[Any]:
    """Whoever can reach a scheduler can run code on it. So a local one has no port, and Slurm's uses TLS."""
    no_web_pages: dict[str, Any] = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    with dask.config.set(no_web_pages), ExitStack() as stack:
        if "scheduler" in settings:
            place = settings["scheduler"]
        elif "slurm" in settings:
            place = stack.enter_context(_slurm(settings["slurm"]))
            place.scale(jobs=settings.get("workers", 1))
        else:
            # A thread here only waits for its point, which is a process of its own.
            place = stack.enter_context(
                LocalCluster(
                    n_workers=1,
                    threads_per_worker=settings.get("workers") or len(os.sched_getaffinity(0)),
                    processes=False,
                    dashboard_address="127.0.0.1:0",
                    worker_dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.ERROR,
                )
            )
        try:
            client = Client(place, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {place}: {error}") from error
        yield stack.enter_context(client)


def _slurm(options: dict[str, Any]) -> Any:
    from dask_jobqueue import SLURMCluster

    try:
        return SLURMCluster(**{"security": True, "scheduler_options": {"dashboard": False}, **options})
    except (TypeError, ValueError) as error:
        raise InputError(f"[cluster.slurm]: {error}") from error
