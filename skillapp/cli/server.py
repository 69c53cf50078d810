"""Starts uvicorn."""

import os
import signal
import socket
from typing import Annotated

import typer

from skillapp.cli.output import stdout
from skillapp.errors import Refusal

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]
_EVERYWHERE = ("0.0.0.0", "::")


def admit_hosts(host: str) -> None:
    """This must run before Django loads. A server on every address cannot know the names that it is reached by."""
    from skillapp.config.settings import read_settings

    if not read_settings().url:
        os.environ.setdefault("SKILL_CONSOLE_ALLOWED_HOSTS", "*" if host in _EVERYWHERE else host)


def listen(host: str, port: int) -> socket.socket:
    """Opens the socket. Call it before anything slow, so that a port in use is reported at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Refusal(
            f"Cannot listen on {host}:{port}: {error.strerror}.", hint="Choose with --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if host in _EVERYWHERE else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"


def run_server(listener: socket.socket, workers: int = 1) -> None:
    import uvicorn
    from django.conf import settings
    from uvicorn.config import STARTUP_FAILURE
    from uvicorn.supervisors import Multiprocess

    from skillapp.models.threads import close_connections

    _announce(address_of(listener))
    close_connections()
    config = uvicorn.Config(
        "console.asgi:application",
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=60,
        timeout_worker_healthcheck=30,  # a process that misses this is killed, with its calls
        callback_notify=_stop_if_orphaned,
        timeout_notify=0,  # uvicorn then calls it once a second
    )
    if workers == 1:
        uvicorn.Server(config).run([listener])
        return
    supervisor = Multiprocess(config, sockets=[listener])
    supervisor.run()
    if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        raise SystemExit(STARTUP_FAILURE)


async def _stop_if_orphaned() -> None:
    """A server process whose supervisor was killed stops as on SIGTERM: it frees the port, and finishes its calls."""
    import multiprocessing

    if (supervisor := multiprocessing.parent_process()) and not supervisor.is_alive():
        signal.raise_signal(signal.SIGTERM)


def _announce(address: str) -> None:
    from django.conf import settings

    from skillapp.access.users import setup_token
    from skillapp.execution.limits import limits_in_force
    from skillapp.execution.options import WorkerOptions
    from skillapp.execution.sandbox import isolation_in_force

    options = WorkerOptions.from_environment()  # a bad limit is refused before the console is said to be up
    stdout.print(f"Skill Console is at {address} (its data is in {settings.HOME})", style="bold")
    if token := setup_token():
        stdout.print(f"Create the first admin: {settings.PUBLIC_URL or address}/setup/{token}/")
    if settings.BROKER_URL:
        stdout.print("Calls to Python skills go to the worker nodes. This server loads code only to publish it.")
    isolation = isolation_in_force(options)
    stdout.print(isolation.summary, style="" if isolation.sandboxed else "yellow")
    if not settings.BROKER_URL:
        stdout.print(limits_in_force(options).summary)
