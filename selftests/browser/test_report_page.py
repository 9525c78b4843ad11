"""The page of --html, opened from a file in a browser that has no network."""
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from selftests.browser.chromium import Page, browser
from selftests.lib.paths import ROOT, tool
from selftests.lib.tracing import Word, hybridtrace, words

HOSTILE_NAMES = [
    '</script><img src=x onerror=alert(1)>',
    '<!--<script>"\'&lt;${a}\\',
    '"><a href=//example.invalid>__proto__',
]
# Clicks whatever can be chosen, and gives all the text that was shown and all the elements' tags.
TOUR = """(() => {
    const texts = new Set(), tags = new Set();
    const each = (selector, visit) => [...document.querySelectorAll(selector)].forEach(node => {
        node.click();
        texts.add(document.querySelector("main").textContent);
        document.querySelectorAll("main *").forEach(element => tags.add(element.localName));
        visit();
    });
    each(".tabs button", () => each(".choices button", () => each(".bar", () => null)));
    return [[...texts].join(" "), [...tags]];
})()"""
# The least contrast, by WCAG's formula, of any text against what is behind it.
CONTRAST = """(() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const luminance = colour => channels(colour).slice(0, 3).map(value => value / 255)
        .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
        .reduce((sum, value, i) => sum + value * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = node => channels(getComputedStyle(node).backgroundColor)[3] === 0
        ? behind(node.parentElement) : getComputedStyle(node).backgroundColor;
    return Math.min(...[...document.querySelectorAll("header *, main *")]
        .filter(node => [...node.childNodes].some(child => child.data && child.data.trim()))
        .map(node => luminance(getComputedStyle(node)[node.ownerSVGElement ? "fill" : "color"])
                     / luminance(behind(node)))
        .map(ratio => Math.max(ratio, 1 / ratio)));
})()"""


class PageTest(unittest.TestCase):
    def setUp(self) -> None:
        self.browser = browser()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="hybridtrace-")))
        self.file = self.folder / "report.html"

    def open(self, is_dark: bool = False, width: int = 1366) -> Page:
        page = self.browser.open(self.file, is_dark=is_dark, width=width)
        self.assertEqual(page.problems, [])
        return page

    def made_up(self, *arguments: str) -> Page:
        """See tests/tools/report_pages for its figures."""
        self.file.write_bytes(subprocess.check_output([tool("report_pages"), *arguments]))
        return self.open()

    def report(self, recording: Path, *options: Word) -> Page:
        done = hybridtrace("report", recording, "--html", self.file, *options, cwd=self.folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.printed = " ".join(done.stdout.split())
        return self.open()

    def generated(self, *arguments: Word) -> Path:
        subprocess.run(words(tool("long_capture"), self.folder / "capture", *arguments), check=True)
        return self.folder / "capture"

    def assert_fits(self, page: Page) -> None:
        for node in "html", ".chart":
            self.assertLessEqual(*(page.evaluate(f"document.querySelector('{node}').{size}Width")
                                   for size in ("scroll", "client")))


class Findings(PageTest):
    def test_the_verdict_comes_first_with_host_time_command_and_losses(self) -> None:
        page = self.made_up("shop")
        self.assertEqual(
            page.text("main > :first-child h1"),
            "Requests to 127.0.0.1:80 take 1.00 ms, but 3 of 3,600 took up to 31.0 ms.")
        self.assertEqual(page.texts("#verdict dd"), [
            "shop --port 80 (7)", "web-3", "2026-03-14 14:00:00 +01:00", "3600 s"])
        for place in "#verdict", "#recording":
            self.assertIn("Lost: 1,234 kernel events.", page.text(place))
        self.assertEqual(len(page.texts(".chart .gap")), 1)
        self.assertEqual(page.texts(".bin text"), ["3,597", "1", "1", "1"])

    def test_a_click_on_a_point_shows_that_requests_path(self) -> None:
        page = self.made_up("shop")
        self.assertIn("31.0 ms", page.text("#finding h3"))
        page.click(".explained", index=1)
        self.assertEqual(page.text("#finding h3"),
                         "21.0 ms worker (7), from client, at 14:30:00.000 (+1800.000 s)")
        self.assertEqual(page.texts(".lane .label"),
                         ["The request", "worker (7)", "flusher (8)", "in the way: backup (9)"])
        self.assertAlmostEqual(page.box(".bar", "in cache_flush")["width"]
                               / page.box(".lanes .track")["width"], 20 / 21, places=2)
        self.assertEqual(page.texts(".step .name"),
                         ["cache_flush", "main", "compress_block", "main"])
        page.click(".bar[title$='in parse']")
        self.assertEqual(page.texts(".step .name"), ["parse", "serve", "main"])

        page.click(".point", index=0)
        self.assertEqual(page.text("#finding h3"), "1.00 ms worker (7) at 14:00:00.000 (+0.000 s)")
        self.assertEqual(page.problems, [])

    def test_a_stall_shows_its_chain_and_culprit(self) -> None:
        page = self.made_up("shop")
        page.click(".tabs button", "Stalls")
        page.click(".explained", index=2)
        self.assertEqual(page.texts(".bar"), [
            "10.0 ms waker_delayed", "10.0 ms cpu_contention in cache_flush",
            "10.0 ms in compress_block"])

    def test_a_captures_page_has_its_verdict_and_its_planted_requests(self) -> None:
        page = self.report(self.generated("proxy", 100_000))
        self.assertIn(page.text("h1"), self.printed)
        page.click(".explained", index=-1)  # Two requests share each sleep of 10, 9, ... ms.
        self.assertRegex(page.text("#finding h3"), r"^6\.0\d ms proxy \(700\)")
        self.assertRegex(page.text(".step"), r"^backend \(900\) timer for 6\.0\d ms")
        self.assertIn("timer", page.text("#flames .flame"))

    def test_every_view_of_other_recordings_draws(self) -> None:
        kinds: list[tuple[Word, ...]] = [("server", 20_000), ("script", 30), ("script", 0),
                                         *(("story", 2000, seed) for seed in range(3))]
        for kind in [*kinds, None]:
            with self.subTest(kind):
                page = self.report(self.generated(*kind) if kind else
                                   ROOT / "tests/fixtures/format-1.capture", "--top", 3)
                self.assertIn(page.text("h1"), self.printed)
                self.assertNotRegex(page.evaluate(TOUR)[0], "undefined|NaN|Infinity|object Object")
                self.assertEqual(page.problems, [])


class FlameGraphs(PageTest):
    def share(self, page: Page, function: str) -> float:
        return round(page.box(".flame .frame", function)["width"] / page.box(".frames")["width"], 2)

    def test_a_click_zooms(self) -> None:
        page = self.made_up("shop")
        page.click(".tabs button", "On a CPU")
        self.assertEqual([self.share(page, name) for name in ("parse", "render", "escape")],
                         [0.5, 0.3, 0.2])
        page.click(".flame .frame", "render")
        self.assertEqual([self.share(page, name) for name in ("render", "escape")], [1, 0.67])
        self.assertNotIn("parse", page.text(".flame"))
        page.click("#reset-zoom")
        self.assertEqual(self.share(page, "parse"), 0.5)
        page.click(".toolbar label", "By thread")
        self.assertEqual(self.share(page, "main"), 1)
        self.assertEqual(page.problems, [])

    def test_a_search_marks_frames_and_counts_recursion_once(self) -> None:
        page = self.made_up("shop")
        page.click(".tabs button", "On a CPU")
        page.click("input[type=search]")
        page.type("REND")
        self.assertEqual(page.texts(".match > span"), ["render", "render"])
        self.assertEqual(page.text("#matched"), "30.0 s, 30% of all")
        page.type("(")
        self.assertEqual((page.texts(".match"), page.problems), ([], []))

    def test_waiting_leaves_idleness_apart(self) -> None:
        page = self.made_up("shop")
        page.click(".tabs button", "Waiting")
        self.assertEqual(page.texts(".flame .frame > span"),
                         ["all", "worker", "lock_wait", "main", "serve", "cache_get"])

    def test_slow_requests_stand_against_typical_ones(self) -> None:
        page = self.made_up("shop")
        self.assertEqual(page.texts("#flames h3"), ["The mean of a slow request: 21.0 ms",
                                                    "The mean of a typical request: 1.00 ms"])
        self.assertIn("cache_flush20.0 ms (+20.0 ms)", page.texts(".flame .frame"))
        page.click(".flame .frame", "parse", index=-1)
        self.assertIn("1.00 ms of a slow request, 1.00 ms of a typical request",
                      page.text(".frame-readout"))

    def test_the_largest_report_stays_under_2_mb_and_loses_no_time(self) -> None:
        page = self.made_up("full")
        self.assertLess(self.file.stat().st_size, 2_000_000)
        self.assertTrue(page.texts(".step .name"))
        # No stack of it ends within 10 frames, so up to there each frame is its callees' sum.
        self.assertEqual(page.evaluate("""(() => {
            const report = readReport(readData());
            const leaks = (node, depth) => depth < 9 && node.frame.name !== "[other]" &&
                node.frame.name !== "main" && (callees =>
                    Math.abs(node.ns[0] - d3.sum(callees, callee => callee.ns[0])) > 1 ||
                    callees.some(callee => leaks(callee, depth + 1)))([...node.children.values()]);
            return report.flames.map(graph => leaks(flameTree(report, graph, true), 0));
        })()"""), [False] * 13)


class Safety(PageTest):
    def test_hostile_names_stay_text(self) -> None:
        _, usual_tags = self.made_up("shop").evaluate(TOUR)
        for name in HOSTILE_NAMES:
            with self.subTest(name):
                page = self.made_up("named", name)
                text, tags = page.evaluate(TOUR)
                for whole in "web-3", "127.0.0.1:80", "cache_flush", "shop --port 80", "shop.c":
                    self.assertIn(whole + name, text)
                self.assertIn(name, page.evaluate("document.title"))
                self.assertEqual(sorted(tags), sorted(usual_tags))
                self.assertEqual(page.problems, [])

    def test_controls_bad_bytes_and_long_names_cannot_disturb_the_page(self) -> None:
        page = self.made_up("named", "\x1b\n\u202e" + os.fsdecode(b"\xff") + "w" * 900)
        text, _ = page.evaluate(TOUR)
        self.assertIn(r"web-3\x1b\x0a\xe2\x80\xae", text)
        self.assertNotRegex(text, "[\x1b\n\u202e]")
        self.assert_fits(page)

    def test_the_policy_refuses_requests_and_markup(self) -> None:
        page = self.made_up("shop")
        self.assertEqual(page.evaluate("""new Promise(done => {
            document.addEventListener("securitypolicyviolation",
                                      event => done(event.effectiveDirective));
            fetch("data:,").then(() => done("fetched"), () => null);
        })"""), "connect-src")
        with self.assertRaisesRegex(AssertionError, "TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b></b>'")

    def test_a_file_that_is_cut_off_says_so_and_one_with_crlf_opens(self) -> None:
        headline, whole = self.made_up("shop").text("h1"), self.file.read_bytes()
        self.file.write_bytes(whole.replace(b"\n", b"\r\n"))
        self.assertEqual(self.open().text("h1"), headline)
        self.file.write_bytes(whole[:-1000])
        self.assertIn("cut off", self.open().text("main"))


class Legibility(PageTest):
    def test_both_themes_have_contrast_and_fit_a_small_laptop(self) -> None:
        self.made_up("shop")
        for is_dark in False, True:
            page = self.open(is_dark, width=1024)
            self.assertEqual(page.evaluate("getComputedStyle(document.body).colorScheme"),
                             "dark" if is_dark else "light")
            self.assertGreaterEqual(page.evaluate(CONTRAST), 4.5)
            self.assert_fits(page)
        page.click("#theme")
        self.assertEqual(page.evaluate("getComputedStyle(document.body).colorScheme"), "light")

    def tab_to(self, page: Page, selector: str) -> None:
        for _ in range(40):
            page.press("Tab")
            if page.evaluate(f"document.activeElement.matches('{selector}')"):
                return
        self.fail(f"Tab does not reach {selector}")

    def test_the_keyboard_reaches_points_bars_and_frames(self) -> None:
        page = self.made_up("shop")
        self.tab_to(page, ".chart")
        page.press("Home")
        self.assertIn("(+0.000 s)", page.text("#finding h3"))
        self.tab_to(page, ".choices button:nth-child(3)")
        page.press("Enter")
        self.assertIn("11.0 ms", page.text("#finding h3"))
        self.tab_to(page, ".lanes")
        page.press("ArrowLeft")
        self.assertIn("running for 1.00 ms", page.text(".step"))
        self.tab_to(page, ".flame")
        page.press("ArrowDown", "ArrowRight", "Enter")
        self.assertEqual(page.texts(".flame:focus .frame > span"),
                         ["all", "worker", "running", "main", "serve", "parse"])
        page.press("Escape")
        self.assertIn("cache_flush", page.text(".flame:focus"))
