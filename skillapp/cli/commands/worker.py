import typer

from skillapp.cli.home import open_home
from skillapp.cli.output import stdout
from skillapp.errors import Refusal

app = typer.Typer()


@app.command(rich_help_panel="Run the console")
def worker() -> None:
    """Run skills for the servers of a cluster. SIGTERM lets the attempts under way finish."""
    from skillapp.config.settings import read_settings

    if not read_settings().broker_url:
        hint = "Give it the servers' Redis URL. On one machine, `serve` runs skills by itself."
        raise Refusal("A worker node needs SKILL_CONSOLE_BROKER_URL.", hint=hint)
    open_home()

    from django.conf import settings

    from skillapp.cluster.consumer import run_worker_node
    from skillapp.execution.limits import limits_in_force
    from skillapp.execution.options import WorkerOptions
    from skillapp.execution.sandbox import isolation_in_force

    options = WorkerOptions.from_environment(hidden=(settings.HOME,))
    isolation = isolation_in_force(options)
    if isolation.blocked:
        raise Refusal(isolation.summary)
    stdout.print(isolation.summary, style="" if isolation.sandboxed else "yellow")
    stdout.print(limits_in_force(options).summary)
    ready = f"This worker node is ready, for up to {options.max_workers} workers."
    run_worker_node(settings.BROKER_URL, settings.CACHE, options, lambda: stdout.print(ready, style="bold"))
