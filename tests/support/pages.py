"""Reading a report's page."""

import re
from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    """The tags, links and text of a page, and the text of each data set's first box."""

    def __init__(self, html=None):
        super().__init__()
        self.tags = []
        self.links = []
        self.pieces = []
        self.html = html or Path("reports/study/index.html").read_text(encoding="utf-8")
        self.feed(self.html)
        self.text = " ".join("".join(self.pieces).split())

    @property
    def boxes(self):
        boxes = re.findall(r'(?s)<div class="advice">.*?</div>', self.html)
        return [Page(box).text for box in boxes]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.pieces.append(data)
