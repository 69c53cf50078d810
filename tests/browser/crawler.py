"""Finds the pages by following links, and the actions in their HTML."""

import re
from collections import Counter, deque
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

from django.urls import Resolver404, resolve

from tests.access.test_every_door import pages

PATHS_PER_ROUTE = 10
QUERIES_PER_ROUTE = 4


@dataclass(frozen=True)
class Action:
    """A button that posts. `fragment` is the address that it is fetched from, if it does not come with its page."""

    page: str
    fragment: str
    target: str
    name: str
    value: str
    text: str
    checked: str
    by_htmx: bool

    def __str__(self):
        """Buttons that differ only in what they act on, such as those of a table's rows, read the same."""
        words = self.text or f"switch ({self.checked})" * bool(self.checked) or self.name
        return f"{re.sub(r'[0-9][0-9.]*', 'N', words)} -> {route_of(self.target)}{' (htmx)' * self.by_htmx}"


def route_of(address):
    try:
        return resolve(urlsplit(address).path).route.removeprefix("^")
    except Resolver404:
        return None


def page_routes():
    return {route.removeprefix("^") for route, _ in pages()}


class _Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.links, self.fragments, self.forms, self.buttons, self.scripted = [], [], {}, [], []
        self._form, self._button, self._dialog, self._opened = {}, None, None, {None}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = {name: value or "" for name, value in attributes}
        if tag == "a" and "href" in given:
            self.links.append(given["href"])
        if "hx-get" in given:
            self.fragments.append(given["hx-get"])
        if "data-url" in given:
            self.scripted.append(given["data-url"])
        self._opened.add(given.get("data-open"))
        if tag == "dialog":
            self._dialog = given.get("id")
        if tag == "form":
            self._form = self.forms[given.get("id")] = given
            if given.get("method", "get") == "get":
                self.links.append(given.get("action", ""))
        if tag == "button":
            self._button = given | {"text": "", "dialog": self._dialog}
            self.buttons.append((self._button, self._form))

    def handle_data(self, text):
        if self._button:
            self._button["text"] += text

    def handle_endtag(self, tag):
        if tag == "dialog":
            self._dialog = None
        if tag == "form":
            self._form = {}
        if tag == "button":
            self._button = None

    def actions(self, page, fragment):
        for button, around in self.buttons:
            form = {} if button.get("type") == "button" else self.forms.get(button.get("form", ""), around)
            by_htmx = button.get("hx-post", form.get("hx-post"))
            idle = "disabled" in button or "hidden" in button or button.get("aria-pressed") == "true"
            if not idle and button["dialog"] in self._opened and (by_htmx or form.get("method") == "post"):
                target = urljoin(page, by_htmx or button.get("formaction", form.get("action", "")))
                name, value, checked = (button.get(key, "") for key in ("name", "value", "aria-checked"))
                text = " ".join(button["text"].split())
                yield Action(page, fragment, target, name, value, text, checked, bool(by_htmx))


def crawl(client, *starts, paths=PATHS_PER_ROUTE, queries=QUERIES_PER_ROUTE):
    """The routes that were reached or are posted to, and one action of each kind.

    A form's script posts to a `data-url` while the form is filled in.
    """
    routes, actions, seen, visits = page_routes(), {}, set(), Counter()
    scripted = set()
    waiting = deque((start, "") for start in starts)
    while waiting:
        page, fragment = waiting.popleft()
        address = urlsplit(fragment or page)
        route, query = route_of(address.path), tuple(sorted(parse_qs(address.query)))
        kind, variant = (route, bool(fragment), bool(query)), query or address.path
        if address.netloc or route not in routes or (kind, variant) in seen:
            continue
        if visits[kind] >= (queries if query else paths):
            continue
        seen.add((kind, variant))
        visits[kind] += 1
        reply = client.get(address.geturl(), headers={"HX-Request": "true"} if fragment else {})
        assert reply.status_code < 400, f"{address.geturl()} is linked to, and answers {reply.status_code}"
        if reply.has_header("Location"):
            seen.remove((kind, variant))  # The same link of another row may lead to a page of its own.
            waiting.append((urljoin(page, reply["Location"]), ""))
        elif not reply.streaming and reply.get("Content-Type", "").startswith("text/html"):
            document = _Document(reply.text)
            waiting += [(urldefrag(urljoin(page, link)).url, "") for link in document.links]
            waiting += [(page, urljoin(page, link)) for link in document.fragments]
            scripted.update(map(route_of, document.scripted))
            for action in document.actions(page, fragment):
                actions.setdefault(str(action), action)
    found = [action for _, action in sorted(actions.items()) if route_of(action.target) in routes]
    return {route for route, *_ in visits} | scripted, found
