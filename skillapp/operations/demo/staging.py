"""Fills an empty home with the demo."""

from dataclasses import dataclass
from random import Random

from django.utils import timezone

from skillapp.access.actor import Actor, Role
from skillapp.access.keys import create_key
from skillapp.calllog.periods import DAY
from skillapp.config import paths
from skillapp.operations.demo import story
from skillapp.operations.demo.backdating import backdate
from skillapp.operations.demo.conversations import AGENTS
from skillapp.operations.demo.extras import ask_for_refunds, import_a_log, mark_some_calls
from skillapp.operations.demo.history import DAYS, History
from skillapp.runtime.current import running_in_background
from skillapp.spec.sources.tree import read_folder

_ADMIN = Actor("demo-admin", Role.ADMIN)


@dataclass(frozen=True)
class Keys:
    agents: dict[str, str]
    visitor: str


def stage_demo() -> Keys:
    now, rng = timezone.now(), Random(1)
    with running_in_background() as runtime:
        samples = read_folder(paths.SAMPLES, runtime.limits)
        story.open_shop(samples)
        agents = {name: create_key(name, Role.AGENT, actor=_ADMIN) for name in AGENTS}
        backdate(now, now.timestamp() - DAYS * DAY)
        History(runtime, now, rng).play(story.events(samples))
        ask_for_refunds(runtime)
    mark_some_calls(rng)
    import_a_log(now.timestamp(), rng)
    story.begin_the_climb()
    return Keys(agents, create_key("demo-visitor", Role.OPERATOR, actor=_ADMIN))
