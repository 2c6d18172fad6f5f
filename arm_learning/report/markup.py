"""HTML as a tree, so that users' text can only ever be text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

Content = Element | str


def tag(name: str, *content: Content, css: str = "", **attributes: str) -> Element:
    """An element with the CSS classes `css`."""
    element = Element(name, {**attributes, "class": css} if css else attributes)
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def section(name: str, title: str, lead: str, *content: Content, css: str = "") -> Element:
    """A card with a heading, and a line on how to read it."""
    return tag("section", tag("h2", title), tag("p", lead, css="lead"), *content, id=name, css=css)


def table(header: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Element:
    """A table that scrolls when it is long or wide."""
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), css="scroll")


def serialise(element: Element | None) -> str:
    """The markup of an element, if there is one."""
    return "" if element is None else tostring(element, encoding="unicode", method="html")
