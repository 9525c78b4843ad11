"""The links of the README and the manual, and the pages that the source names."""

import re
from pathlib import Path

from selftests.lib.paths import ROOT
from selftests.lib.tracing import LiveTest

README = ROOT / "README.md"
SOURCE_FOLDERS = ("bpf", "selftests", "tests", "user")
SOURCE_SUFFIXES = ("", ".bash", ".c", ".cc", ".css", ".h", ".html", ".inc", ".js", ".py")


def pages() -> list[Path]:
    return sorted((ROOT / "docs").rglob("*.md"))


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page: Path) -> list[str]:
    """Of its headings, as GitHub makes them."""
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))]


def links(page: Path) -> list[str]:
    """Those that stay within the repository."""
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def resolves(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.is_file() and (not anchor or anchors(target).count(anchor) == 1)


class Docs(LiveTest):
    def test_every_link_leads_to_one_place(self) -> None:
        found = [(page, link) for page in (README, *pages()) for link in links(page)]
        self.assertIn((README, "docs/report.md"), found)
        self.assertEqual([f"{page.name}: {link}" for page, link in found
                          if not resolves(link, page)], [])

    def test_the_readme_links_to_every_page(self) -> None:
        linked = {ROOT / link.partition("#")[0] for link in links(README)}
        self.assertEqual(set(pages()) - linked, set())

    def test_every_page_that_the_source_names_exists(self) -> None:
        sources = [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*")
                   if file.is_file() and file.suffix in SOURCE_SUFFIXES]
        named = [(file, link) for file in (ROOT / "Makefile", *sources, *pages())
                 for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?",
                                        file.read_text(errors="replace"))]
        self.assertIn(ROOT / "Makefile", dict(named))
        self.assertEqual([f"{file}: {link}" for file, link in named
                          if not resolves(link, README)], [])
