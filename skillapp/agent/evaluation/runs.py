"""Runs of evaluation cases, stored as they go, so that any process can show them and the next run can compare."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from django.db import transaction
from django.db.models import QuerySet

from skillapp.access.actor import SYSTEM, Actor, Right
from skillapp.access.authorization import ANYWHERE, OfTeam, authorize
from skillapp.access.teams import team_for_new, teams_allowed
from skillapp.agent.assistant import Assistant
from skillapp.agent.available_skills import AvailableSkills
from skillapp.agent.dispatch.dispatcher import Dispatcher
from skillapp.agent.evaluation.cases import Case, fitted_to
from skillapp.agent.evaluation.scoring import Score, Scored, try_case
from skillapp.agent.llm.failures import ModelRateLimited
from skillapp.calls.payloads import encode_json
from skillapp.config.message import Message
from skillapp.discovery.listing import Asker
from skillapp.errors import Conflict, NotFound, Refusal
from skillapp.models.agent import Evaluation
from skillapp.models.fields import storable
from skillapp.models.threads import in_thread

logger = logging.getLogger(__name__)
MOST_RUNNING = 3
_PATIENT_TRIES = 3
_LONGEST_WAIT = 30


@dataclass(frozen=True)
class Change:
    """The difference from the last finished run of the same name."""

    before: Evaluation
    fixed: list[Scored]
    broken: list[Scored]


@dataclass(frozen=True)
class EvaluationFindings:
    evaluation: Evaluation
    results: list[Scored]
    score: Score
    change: Change | None


@dataclass(frozen=True)
class EvaluationRunner:
    evaluation: Evaluation
    cases: Sequence[Case]
    available: AvailableSkills
    assistant: Assistant

    async def run(self, each: Callable[[Scored], None] = lambda _: None) -> None:
        """Tries one case at a time, with no cache. An endpoint that fails stops the run, which is then not scored."""
        problem: str = Message("The console stopped while it ran.")
        results = []
        try:
            for case in self.cases:
                with self.evaluation.kept_alive():
                    results.append(scored := await self._try(case))
                if not await in_thread(self._store, scored):
                    return
                each(scored)
            problem = ""
        except Refusal as refusal:
            problem = refusal.text
        except Exception:
            logger.exception("An evaluation failed.")
            problem = Message("The console failed on it. Its log has the details.")
        finally:
            await in_thread(self._end, Score.of(results), problem)

    async def _try(self, case: Case) -> Scored:
        terms = case, self.available, self.assistant.model, Dispatcher(feedback=self.assistant.feedback.current)
        for number in range(_PATIENT_TRIES):
            try:
                return await try_case(*terms)
            except ModelRateLimited as limited:
                await asyncio.sleep(min(limited.retry_after * 2**number, _LONGEST_WAIT))
        return await try_case(*terms)

    def _store(self, scored: Scored) -> bool:
        """Stores a result. Returns False once someone has stopped the run."""
        with transaction.atomic():
            if going := _running().filter(pk=self.evaluation.pk).update(**Evaluation.renewal()):
                self.evaluation.results.create(scored=scored.model_dump())
        return bool(going)

    def _end(self, score: Score, problem: str) -> None:
        finished = {"selection": score.selection.rate, "argument_accuracy": score.arguments.rate}
        state = Evaluation.State.STOPPED if problem else Evaluation.State.FINISHED
        _running().filter(pk=self.evaluation.pk).update(state=state, problem=problem, **({} if problem else finished))


async def begin_evaluation(
    assistant: Assistant,
    name: str,
    cases: list[Case],
    versions: Mapping[str, str],
    *,
    actor: Actor,
    team: str | None = None,
) -> EvaluationRunner:
    """Its cases and results belong to the `team`. No skill runs, so a team's skills compete with every other."""
    owner = await in_thread(team_for_new, actor, Right.PUBLISH, team)
    available = await assistant.available_skills(Asker(actor), versions)
    if owner:
        available = replace(available, asker=Asker(SYSTEM))
    cases = await asyncio.to_thread(fitted_to, cases, available.callable)

    def create() -> Evaluation:
        assistant.feedback.refresh()
        if _running().exclude(Evaluation.lapsed_leases()).count() >= MOST_RUNNING:
            raise Conflict(
                Message("{count} evaluations are running.", count=MOST_RUNNING),
                hint=Message("Wait for one to end, or stop one."),
            )
        return Evaluation.objects.create(
            name=storable(name.strip()[:200]),
            model=assistant.settings.model,
            tried={skill: version.number for skill, version in available.tried.items()},
            started_by=actor.name,
            team=owner,
            total=len(cases),
            cases=[case.model_dump() for case in cases],
            **Evaluation.renewal(),
        )

    return EvaluationRunner(await in_thread(create), cases, available, assistant)


def stop_evaluation(number: int, *, actor: Actor) -> bool:
    """Returns whether it was still running."""
    authorize(actor, Right.PUBLISH, OfTeam(get_evaluation(number, actor=actor).team))
    running = _running().filter(pk=number)
    return bool(running.update(state=Evaluation.State.STOPPED, problem=Message("{name} stopped it.", name=actor.name)))


def list_evaluations(*, actor: Actor) -> QuerySet[Evaluation]:
    authorize(actor, Right.VIEW, ANYWHERE)
    return Evaluation.objects.filter(teams_allowed(actor, Right.VIEW)).defer("cases").order_by("-pk")


def get_evaluation(number: int, *, actor: Actor) -> Evaluation:
    authorize(actor, Right.VIEW, ANYWHERE)
    if (evaluation := Evaluation.objects.filter(pk=number).first()) is None:
        raise NotFound(Message("There is no evaluation {number}.", number=number), code="EVALUATION_NOT_FOUND")
    authorize(actor, Right.VIEW, OfTeam(evaluation.team))
    return evaluation


def findings_of(evaluation: Evaluation) -> EvaluationFindings:
    results = _results(evaluation)
    earlier = Evaluation.objects.filter(name=evaluation.name, state=Evaluation.State.FINISHED, pk__lt=evaluation.pk)
    before = earlier.filter(team=evaluation.team).defer("cases").order_by("-pk").first()
    return EvaluationFindings(evaluation, results, Score.of(results), _change(before, results) if before else None)


def _change(before: Evaluation, results: list[Scored]) -> Change:
    """A case that was added or edited since is neither fixed nor broken."""
    passed = {encode_json(each.case.model_dump(exclude={"note"})): each.passed for each in _results(before)}
    then = [(each, passed.get(encode_json(each.case.model_dump(exclude={"note"})))) for each in results]
    moved = [each for each, had in then if had is not None and had != each.passed]
    return Change(before, [each for each in moved if each.passed], [each for each in moved if not each.passed])


def _results(evaluation: Evaluation) -> list[Scored]:
    return [Scored.model_validate(scored) for scored in evaluation.results.values_list("scored", flat=True)]


def _running() -> QuerySet[Evaluation]:
    return Evaluation.objects.filter(state=Evaluation.State.RUNNING)
