"""Judges a result that is still JSON text, outside the event loop."""

from dataclasses import dataclass, replace

from skillapp.calllog.flagging import Flagger
from skillapp.calllog.masking import mask_record, secret_names
from skillapp.calllog.record import Outcome
from skillapp.calls.call import Call
from skillapp.calls.examination import Terms, examine
from skillapp.calls.grace import GRACE
from skillapp.calls.outcomes import Judgement, broke_returns, judge
from skillapp.config.limits import Limits
from skillapp.execution.attempt import Reply
from skillapp.execution.offload import Offloader
from skillapp.execution.worker_connection import Silence
from skillapp.execution.worker_replies import reply_to_call


@dataclass(frozen=True)
class LargeResults:
    offloader: Offloader
    limits: Limits
    flagger: Flagger | None

    async def judge(self, reply: Reply, call: Call) -> Judgement:
        """The judgement's data is an `Examined`."""
        examined = await self.offloader.run(call.seconds_left + GRACE / 2, examine, reply.data, self._terms(call))
        if examined is None:
            garbled = reply_to_call(Silence.GARBLED, 0, 0)
            reply.detail = garbled.detail
            return judge(garbled, call.version, call.skill.fault_codes)
        if examined.problems:
            return broke_returns(call.version.spec, examined.problems)
        return Judgement(Outcome.OK, examined)

    def _terms(self, call: Call) -> Terms:
        spec, hidden, flags_of = call.version.spec, call.hidden_values(), None
        if self.flagger:
            mask_record(masked := replace(call.record), secret_names(spec), hidden)
            flags_of = self.flagger.judge(
                masked.arguments,
                call.subject,
                spec.expect,
                checked=call.checked(hidden),
                keep_values=call.logs_payloads,
            )
        return Terms(
            spec,
            call.all_credentials(),
            hidden,
            flags_of,
            compact=call.request.compact,
            logged_bytes=self.limits.logged_bytes,
            keeps_sample=not call.skill.log_payloads,
        )
