"""The error-paths gate: the written cases, the automatic ones, and a case for each declared error."""

from collections.abc import Iterator

from skillapp.calllog.record import Outcome
from skillapp.calls.waiting.approval import APPROVAL_REQUIRED, lacked_approval
from skillapp.config.message import Message, comma_list, joined
from skillapp.gates.cases.automatic import example_cases, ordinary_calls, without_each_required
from skillapp.gates.cases.expectations import Envelope, described
from skillapp.gates.cases.files import Case
from skillapp.gates.context import NEEDS_APPROVAL, WRITES, GateContext
from skillapp.gates.load import isolation_check
from skillapp.gates.report import Report, Result, Status

_CONSOLE_CODES = {"SKILL_INTERNAL_ERROR", "SKILL_TIMEOUT", "INVALID_RESULT", "RESULT_TOO_LARGE"}


async def errors_gate(context: GateContext) -> Report:
    if context.why_not_callable:
        return Report.skipped("errors", context.why_not_callable)
    run = _Run(context)
    results = [Result.of_problem(p, "failed" if p.level == "error" else "warning") for p in context.cases.problems]
    results += [await run.written(case) for case in context.cases.cases]
    if context.may_invent:
        results += [await run.example(case) for case in example_cases(context)]
        free = [case for case in ordinary_calls(context) if not context.needs_approval(case)]
        results.append(await isolation_check.check_isolation(context, free))
    else:
        results += [
            Result(name=name, status="skipped", message=WRITES)
            for name in (Message("examples run"), isolation_check.NAME)
        ]
    results += [*_missing_parameters(context), run.shape(), run.undeclared_codes(), *run.coverage(), *_enough(context)]
    results += run.never_ran()
    return Report(gate="errors", results=results, figures={"cases": len(context.cases.cases)})


class _Run:
    def __init__(self, context: GateContext) -> None:
        self._context = context
        self._envelopes: list[Envelope] = []
        self._covered: set[str] = set()
        self._behind_approval: set[str] = set()
        """The codes that are expected by cases which were not run."""

    async def written(self, case: Case) -> Result:
        if case.from_log and not self._context.may_invent and not self._context.problems_with(case):
            message = Message("It would repeat a real write. Copy it into the skill's own cases to have it run.")
            return Result(name=case.name, status="skipped", message=message, file=case.file)
        envelope = await self._call(case)
        if lacked_approval(envelope):
            if case.expect.code == APPROVAL_REQUIRED:
                return _result(case, envelope, "")
            self._behind_approval.add(case.expect.code)
            return _unapproved(case)
        if not (failure := case.expect.unmet_by(envelope)):
            self._covered.add(case.expect.code)
        return _result(case, envelope, failure)

    async def example(self, case: Case) -> Result:
        problems = self._context.problems_with(case)
        by_caller = self._context.spec.takes_caller_user_id
        if problems and all(p["kind"] == "context" or (by_caller and p["field"] == "user_id") for p in problems):
            message = Message("It needs the caller's `user_id` or `context`. Give them in a case that expects ok.")
            return Result(name=case.name, status="skipped", message=message, file=case.file, line=case.line)
        envelope = await self._call(case)
        if lacked_approval(envelope):
            return _unapproved(case)
        ran = envelope["outcome"] in (Outcome.OK, Outcome.DECLINED)
        return _result(
            case, envelope, "" if ran else Message("Expected an answer, but got {answer}", answer=described(envelope))
        )

    async def _call(self, case: Case) -> Envelope:
        if not lacked_approval(envelope := await self._context.call(case)):
            self._envelopes.append(envelope)
        return envelope

    def never_ran(self) -> Iterator[Result]:
        """Without this, a skill whose every call was skipped would look tested."""
        if all(envelope["outcome"] in (Outcome.INVALID, Outcome.REFUSED) for envelope in self._envelopes):
            message = Message("Nothing here ran its code. Add a case to cases.yaml.")
            if self._behind_approval:
                message = Message("Nothing here ran its code, since a gate runs no call that needs approval.")
            yield Result(name=Message("the skill runs"), status="warning", message=message)

    def shape(self) -> Result:
        name = Message("results fit `returns`")
        if broken := next((e for e in self._envelopes if _code(e) == "INVALID_RESULT"), None):
            return Result(name=name, status="failed", message=described(broken), call_id=broken["call_id"])
        if not self._context.spec.returns:
            return Result(name=name, status="skipped", message=Message("It declares no `returns`."))
        if not any(envelope["success"] for envelope in self._envelopes):
            return Result(name=name, status="skipped", message=Message("No call gave a result."))
        return Result(name=name, status="passed")

    def undeclared_codes(self) -> Result:
        name, declared = Message("error codes are declared"), {error.code for error in self._context.spec.exceptions}
        failed = (e for e in self._envelopes if e["outcome"] in (Outcome.DECLINED, Outcome.FAULT))
        own = {_code(envelope): envelope for envelope in failed if _code(envelope) not in _CONSOLE_CODES}
        if not own:
            return Result(name=name, status="skipped", message=Message("No call gave an error of the skill's own."))
        if undeclared := sorted(own.keys() - declared):
            fix = (
                Message("Give each failure a code, and list it under `exceptions`.")
                if "SKILL_ERROR" in undeclared
                else Message("List each under `exceptions`.")
            )
            message = joined(Message("It answered with {codes}.", codes=comma_list(undeclared)), fix)
            return Result(name=name, status="failed", message=message, call_id=own[undeclared[0]]["call_id"])
        return Result(name=name, status="passed")

    def coverage(self) -> Iterator[Result]:
        spec = self._context.spec
        for index, error in enumerate(spec.exceptions):
            covered = error.code in self._covered
            name = Message("{code} has a case", code=error.code)
            if not covered and error.code in self._behind_approval:
                yield Result(name=name, status="skipped", message=NEEDS_APPROVAL)
                continue
            yield Result(
                name=name,
                status="passed" if covered else "failed",
                message="" if covered else Message("No passing case has `expect: {{code: {code}}}`.", code=error.code),
                file=spec.definition,
                line=spec.line_of(f"exceptions.{index}"),
            )


def _code(envelope: Envelope) -> str:
    return str((envelope["error"] or {}).get("code", ""))


def _unapproved(case: Case) -> Result:
    return Result(name=case.name, status="skipped", message=NEEDS_APPROVAL, file=case.file, line=case.line)


def _result(case: Case, envelope: Envelope, failure: str) -> Result:
    return Result(
        name=case.name,
        status="failed" if failure else "passed",
        message=failure,
        file=case.file,
        line=case.line,
        call_id=envelope["call_id"] or "",
        seconds=envelope["latency_ms"] / 1000,
    )


def _missing_parameters(context: GateContext) -> Iterator[Result]:
    """Only the argument check is asked: if it let such a call through, the skill would run."""
    for name, case in without_each_required(context):
        refused = any(problem["field"] == name for problem in context.problems_with(case))
        message = "" if refused else Message("The schema lists it as required, but lets a call without it through.")
        yield Result(
            name=Message("a call without {name} is refused", name=name),
            status="passed" if refused else "failed",
            message=message,
        )


def _enough(context: GateContext) -> Iterator[Result]:
    if context.minimum_cases:
        count = len(context.cases.cases)
        status: Status = "passed" if count >= context.minimum_cases else "failed"
        yield Result(
            name=Message("at least {minimum_cases} cases", minimum_cases=context.minimum_cases),
            status=status,
            message=Message("It has {count}.", count=count),
        )
