"""Reads a page as a browser would before it sends a form."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self._area, self._select = {}, None, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        unticked = given.get("type") in ("checkbox", "radio") and "checked" not in given
        if tag == "textarea":
            self._area = self.values[given["name"]] = [""]
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and self._select and ("selected" in given or self._select not in self.values):
            self.values[self._select] = [given.get("value", "")]
        elif tag == "input" and "name" in given and not unticked:
            ticked = "on" if given.get("type") == "checkbox" else ""
            self.values.setdefault(given["name"], []).append(given.get("value", ticked))

    def handle_data(self, text):
        if self._area:
            self._area[0] += text

    def handle_endtag(self, tag):
        self._area = None
        if tag == "select":
            self._select = None


def form_values(reply):
    """The inputs, menus and text areas of the page's main part, untouched."""
    fields = _Fields()
    fields.feed(reply.text.partition("<main")[2].partition("</main>")[0])
    return fields.values
