"""Turns HTML into plain text, with a line for each block and for each row of a table."""

from __future__ import annotations

from html.parser import HTMLParser

BLOCKS = {"br", "caption", "div", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "pre", "table", "tr"}


class Text(HTMLParser):
    """Collects a page's text."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.inside: list[str] = []
        self.cell_end = " "

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Begin a line or a cell. A cell that spans columns keeps the later ones in their places."""
        if tag in ("style", "pre"):
            self.inside.append(tag)
        if tag in BLOCKS:
            self.parts.append("\n")
        if tag in ("td", "th"):
            span = dict(attrs).get("colspan") or "1"
            self.parts.append("| ")
            self.cell_end = " " + "| " * (min(int(span), 100) - 1 if span.isdecimal() else 0)

    def handle_endtag(self, tag: str) -> None:
        """End a line or a cell."""
        if self.inside[-1:] == [tag]:
            self.inside.pop()
        if tag in ("td", "th"):
            self.parts.append(self.cell_end)
        elif tag in BLOCKS:
            self.parts.append("|\n" if tag == "tr" else "\n")

    def handle_data(self, data: str) -> None:
        """Keep text, with its spaces as a browser shows them."""
        if self.inside[-1:] == ["pre"]:
            self.parts.append(data)
        elif not self.inside and data.strip():
            self.parts.append(" " * data[0].isspace() + " ".join(data.split()) + " " * data[-1].isspace())


def text_of(page: str) -> str:
    """Return a page's text."""
    reader = Text()
    reader.feed(page)
    reader.close()
    return "\n".join(line.rstrip() for line in "".join(reader.parts).splitlines() if line.strip())
