"""`{% load console %}`: the tags and filters of docs/pages.md."""

from typing import Any

from django import template
from django.template import RequestContext

from skillapp.access.teams import team_of_skill
from skillapp.config.message import translated
from skillapp.health.links import affected_path
from skillapp.models.catalog import Skill, Version
from skillapp.monitoring.alerts.rules import rule_title
from skillapp.web.skills.status import SkillStatus, skill_statuses
from skillapp.web.ui import charts, components, graphics, markup, navigation
from skillapp.web.ui import components as icons
from skillapp.web.ui import formatting as formats
from skillapp.web.ui.context import rights_over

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
register.filter(components.kind_label)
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
