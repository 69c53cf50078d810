"""Finds the figures on a page that link to calls, and works each one out again from the calls in its list."""

import json
import math
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from statistics import fmean
from urllib.parse import parse_qs, urlsplit

from django.db.models import Q

from skillapp.calllog.facets import BIN_RATIO
from skillapp.calllog.filters import CallFilter
from skillapp.calllog.record import FAULTY, RAN, Outcome
from skillapp.health import formatting

_NUMBER = r"(?<![\w.,-])\d[\d,]*"
_SHARE = re.compile(rf"({_NUMBER}) of ({_NUMBER})")
_RATE = re.compile(r"[<>]?[\d.]+%")
_LATENCY = re.compile(rf"{_NUMBER}(?:\.\d+)?\N{{NO-BREAK SPACE}}(?:ms|s|min)")
_COUNT = re.compile(rf"{_NUMBER}(?![\w.%,])")
_VOID = {"br", "hr", "img", "input", "link", "meta"}
_ASIDE = {"figure-note", "mono", "change", "mark"}
"""The classes of what stands beside a figure: its change, a finding's rank, and names."""
_NARROWING = ("outcome", "mark", "wrong", "repaired", "kind", "error_code")


@dataclass
class Element:
    tag: str
    attributes: dict
    parent: "Element | None"
    children: list = field(default_factory=list)

    @property
    def text(self):
        if self.tag in ("svg", "dialog") or _ASIDE & set(self.attributes.get("class", "").split()):
            return ""
        return " ".join(child if isinstance(child, str) else child.text for child in self.children)

    def within(self, tag):
        return self if self.tag == tag else self.parent and self.parent.within(tag)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self._open, self.elements = Element("", {}, None), []
        self.feed(text.partition("<main")[2].partition(">")[2].partition("</main>")[0])

    def handle_starttag(self, tag, attributes):
        self.elements.append(element := Element(tag, dict(attributes), self._open))
        self._open.children.append(element)
        if tag not in _VOID:
            self._open = element

    def handle_endtag(self, tag):
        if closed := self._open.within(tag):
            self._open = closed.parent

    def handle_data(self, text):
        self._open.children.append(text)

    @property
    def links(self):
        return [
            (each.attributes["href"], each) for each in self.elements if each.tag == "a" and "href" in each.attributes
        ]

    @property
    def charts(self):
        return [
            json.loads(each.attributes["data-figure"]) for each in self.elements if "data-figure" in each.attributes
        ]


class CallList:
    def __init__(self, address):
        query = parse_qs(urlsplit(address).query)
        self.filters = {name: ",".join(values) for name, values in query.items()}
        assert set(self.filters) <= {each.alias or name for name, each in CallFilter.model_fields.items()}, address
        self.count = self._calls().count()

    def _calls(self, *without, **instead):
        kept = {name: value for name, value in self.filters.items() if name not in without}
        return CallFilter.read(kept | instead).calls()

    @property
    def whole(self):
        """How many calls the list is a share of."""
        if "judged" in self.filters:
            return self._calls("mark", "flag", judged="all").count()
        if "mark" in self.filters:
            return sum(self._calls(mark=mark).count() for mark in ("right", "wrong_result", "wrong_skill"))
        if "flag" in self.filters:
            return self._calls("flag", outcome="ok").count()
        faults = set(self.filters.get("outcome", "").split(",")) == FAULTY
        return self._calls(*_NARROWING, **{"outcome": sorted(RAN)} if faults else {}).count()

    @property
    def rate(self):
        """A success rate may lead to the calls that lower it."""
        failures = set(self.filters.get("outcome", "").split(",")) == set(Outcome) - {Outcome.OK}
        whole = self.whole
        return (whole - self.count if failures else self.count) / whole if whole else None

    @property
    def latency(self):
        """What the list starts at, if that is the average or a percentile of the calls that it is taken from."""
        timed = self._calls("min_latency_ms").filter(Q(outcome__in=RAN) | Q(source="import")).exclude(latency_ms=None)
        times, least = sorted(timed.values_list("latency_ms", flat=True)), float(self.filters["min_latency_ms"])
        ranks = [times[math.ceil(len(times) * percent / 100) - 1] for percent in (50, 95, 99)]
        true = math.isclose(least, fmean(times), abs_tol=0.002) or any(
            math.isclose(least, each, rel_tol=BIN_RATIO - 1, abs_tol=0.002) for each in ranks
        )
        return least if true and self.count else None


def compare_link(address, link):
    """Pairs of what the page says and what the list gives. A link with no figure stands for that of its row."""
    calls = CallList(address)
    row = link.within("li")
    text = link.text if re.search(r"\d", link.text) or not row else row.text
    if "no data" in link.text:
        return []
    if "min_latency_ms" in calls.filters:
        least = calls.latency
        # The address has the figure rounded down to a microsecond.
        spelled = [formatting.latency(least + more) for more in (0, 0.001)] if least is not None else [None]
        shown = _LATENCY.search(text)[0]
        return [(shown, shown if shown in spelled else spelled[0])]
    pairs = []
    if rate := _RATE.search(text):
        pairs.append((rate[0], formatting.percent(calls.rate)))
    if share := _SHARE.search(text):
        pairs.append((share.groups(), (f"{calls.count:,}", f"{calls.whole:,}")))
    if not pairs and (count := _COUNT.search(text)):
        pairs.append((count[0], f"{calls.count:,}"))
    return pairs or [("some calls", "some calls" if calls.count else "none")]


def compare_point(trace, index):
    shown, calls = trace["y"][index], CallList(trace["links"][index])
    if trace["type"] == "bar":
        return shown, calls.count
    listed, rounding = (calls.latency, 0.002) if "min_latency_ms" in calls.filters else (calls.rate, 0)
    return shown, shown if listed is not None and math.isclose(shown, listed, abs_tol=rounding) else listed


def compare_page(text):
    """Each figure that links to calls, as its address, what the page says and what the list gives."""
    page = Page(text)
    for address, link in page.links:
        if address.startswith("/calls/?"):
            yield from ((address, *pair) for pair in compare_link(address, link))
    for trace in (trace for chart in page.charts for trace in chart["data"]):
        for index, address in enumerate(trace["links"]):
            if trace["y"][index] is not None:
                yield address, *compare_point(trace, index)


def untrue_figures(text):
    compared = list(compare_page(text))
    assert compared, "The page has no figure that links to calls."
    return [(address, shown, listed) for address, shown, listed in compared if shown != listed]
