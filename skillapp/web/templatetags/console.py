"""The tags and filters of `{% load console %}`. Most are plain functions in `skillapp/web/ui/` too.

- `rate|percent`, `ms|latency`, `n|count`: `99.2%`, `340 ms`, `12,345`; "no data" for `None`.
- `at|when`, `at|ago`: `Mar 3, 14:05:09`, `5 minutes ago`; from a datetime or epoch seconds.
- `value|json`, `value|json_line`: A highlighted block with a copy button; one line of text. Big integers stay exact.
- `message|translated`: A `Message` in the reader's language. It is needed only before another filter.
- `text|markdown`: Rendered Markdown, with HTML left as text.
- `message|code_spans`: Plain text, with what stands between backticks set as code.
- `{% code text "python" "numbered tall" %}`: A block, by language or file name. `"diff"` colours a unified diff.
  Styles: `wrap`, `tall`, `numbered` (anchors `#L-7`).
- `{% copy text %}`, `{% icon "rocket" 16 %}`: A copy button; a Lucide icon.
- `{% outcome call.outcome %}`: The outcome's badge: colour, shape and word.
- `{% change now before better="up" rate=True %}`: `↑ 1.2 pts`, green or red. Without `rate`, in percent. Nothing if a
  side is missing.
- `{% figure _("Calls") n|count href=url %}note{% endfigure %}`: A headline figure; put several in `<div
  class="figures">`. The note takes `change` and `sparkline`.
- `{% sparkline values label=… tone=… %}`: A line, broken at `None`.
- `{% sparkbars buckets label=… %}`: Stacked bars from `[{"ok": 9, "fault": 1}, …]`.
- `{% meter value total tone=… start=… label=… %}`: A bar. With `start` it floats, for a step of a run or an interval.
- `{% shares parts label=… style="thick" %}`: One bar split by `{outcome or tone: amount}`.
- `{% notice "warn" %}…{% endnotice %}`: A notice, by tone or by level (`error`, `warning`, `success`).
- `{% emptystate _("No alerts") "bell" %}<p>…</p><a class="button">…</a>{% endemptystate %}`: An empty state.
- `{% dialog "new-rule" _("New rule") %}<form class="form">…<footer>…</footer></form>{% enddialog %}`: A dialog; a
  third argument `"wide"` widens it.
- `{% page_url "call" call.id as url %}`: The address, or `""` when the actor may not open that page.
- `{% why_barred version as barred %}`: Why the reader needs a second person for that version, and who can approve it;
  or `""`.
- `{% chart figure _("Calls by outcome") "short" %}`: A Plotly chart; `short`, `tall` or neither.

A page fills the blocks `title`, `heading`, `lead`, `actions` and `content` of base.html, and may fill `crumbs`, `tabs`
and `head`. A skill's tab passes the `Skill` as `skill`, and fills `content` and `tab_title`.

Every template has `actor` and `can`, as in `{% if can.operate %}`. Under `skills/<name>/`, `can` answers for that
skill. Another page about one skill calls `about_skill(request, name)`, and a row of a list uses
`{% with can=actor|rights_over:skill.name %}`.
"""

from typing import Any

from django import template
from django.template import RequestContext

from skillapp.access.teams import team_of_skill
from skillapp.config.message import punctuation, translated
from skillapp.health.links import affected_path
from skillapp.models.catalog import Skill, Version
from skillapp.monitoring.alerts.rules import rule_title
from skillapp.web.checks.presenters import gate_label
from skillapp.web.skills.status import SkillStatus, skill_statuses
from skillapp.web.ui import charts, components, graphics, markup, navigation
from skillapp.web.ui import components as icons
from skillapp.web.ui import formatting as formats
from skillapp.web.ui.context import rights_over
from skillapp.web.ui.language import recognized

register = template.Library()

register.filter(translated)
register.filter(rights_over)
register.filter(team_of_skill)
register.filter(affected_path)
register.filter(formats.percent)
register.filter(formats.latency)
register.filter(formats.count)
register.filter(formats.when)
register.filter(formats.ago)
register.filter(formats.name_list)
register.filter(rule_title)
register.filter(recognized)
register.filter(components.kind_label)
register.filter(components.source_label)
register.filter(gate_label)
register.filter(components.effects_label)
register.filter(markup.markdown)
register.filter(markup.code_spans)
register.filter("json", markup.json_block)

register.simple_tag(icons.icon, name="icon")
register.simple_tag(markup.code_block, name="code")
register.simple_tag(markup.copy_button, name="copy")
register.simple_tag(components.outcome_badge, name="outcome")
register.simple_tag(components.kind_icon)
register.simple_tag(components.change)
register.simple_tag(punctuation)
register.simple_tag(graphics.sparkline)
register.simple_tag(graphics.sparkbars)
register.simple_tag(graphics.meter)
register.simple_tag(graphics.shares)
register.simple_tag(charts.chart)

register.simple_block_tag(components.figure)
register.simple_block_tag(components.notice)
register.simple_block_tag(components.empty_state, name="emptystate", end_name="endemptystate")
register.simple_block_tag(components.dialog)


@register.filter
def json_line(value: Any) -> str:
    return markup.json_text(value, indent=None)


@register.simple_tag(takes_context=True)
def page_url(context: RequestContext, page: str, *args: Any) -> str:
    return navigation.page_url(context.request, page, *args)


@register.simple_tag(takes_context=True)
def skill_tabs(context: RequestContext, skill: Skill) -> list[navigation.Link]:
    return navigation.skill_tabs(context.request, skill.name, skill.capabilities)


@register.simple_tag(takes_context=True)
def why_barred(context: RequestContext, version: Version) -> str:
    return str(translated(context["second_person"].why_barred(version)))


@register.simple_tag
def skill_status(skill: Skill) -> SkillStatus:
    return skill_statuses([skill])[0]
