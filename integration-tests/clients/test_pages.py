"""The web pages in Chromium. Set SCREENSHOTS to a folder to keep pictures of them."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from conftest import Cluster
from playwright.sync_api import Page, expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=60_000)


@pytest.fixture
def page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        errors: list[str] = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on(
            "request", lambda it: it.url.startswith("http://127.0.0.1:") or errors.append(it.url)
        )
        page.on("console", lambda it: "Security Policy" in it.text and errors.append(it.text))
        page.on(
            "dialog", lambda it: it.accept() if it.type == "confirm" else errors.append(it.type)
        )
        yield page
        assert errors == []


def look(page: Page, name: str) -> None:
    """Checks that a page fits a narrow window, and shows users' text as text."""
    folder = os.environ.get("SCREENSHOTS")
    for width, scheme in ((380, "dark"), (1100, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme="dark" if scheme == "dark" else "light")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        if folder:
            page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
    assert page.locator("img").count() == 0


def test_files_on_an_empty_cluster(
    start: Callable[..., Cluster], page: Page, tmp_path: Path
) -> None:
    cluster = start()
    page.goto(cluster.status()["web"])
    expect(page.get_by_text("hdfs ui")).to_be_visible()
    page.goto(cluster.hdfs("ui"))
    expect(page.locator("h1")).to_contain_text("All is well")
    look(page, "empty")

    for _ in ("Skip to content", "Overview", "Files"):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="tmp/").click()
    source = tmp_path / f"{MARKUP} ä+%#?.txt"
    source.write_text(f"</pre>{MARKUP}\n" * 5000)
    page.get_by_label("Upload").set_input_files(source)
    page.get_by_role("link", name=source.name).click()
    expect(page.locator("pre")).to_contain_text(MARKUP)
    expect(page.locator(".blocks .held")).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == source.read_bytes()

    cluster.hdfs("mkdir", "-p", *(f"/many/{number:04}" for number in range(450)))
    page.goto(cluster.status()["web"] + "/files/many")
    for _ in range(2):
        page.get_by_role("link", name="Next page").click()
    expect(page.locator("td.name")).to_have_count(50)
    look(page, "folder")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_jobs_on_a_busy_cluster(start: Callable[..., Cluster], page: Page) -> None:
    cluster = start("--namenodes", "3")
    text = "".join(f"{number % 7 * number % 23} word\n" for number in range(40_000))
    cluster.hdfs("put", "-Ddfs.blocksize=20k", "-", "/in", stdin=text.encode())
    mapper = (
        f'sh -c \'echo "{MARKUP}" >&2; case $mapreduce_task_attempt_id in '
        "*m_000003_0) sleep 0.3; exit 1;; *m_000007_0) sleep 3;; esac; sleep 0.3; cat'"
    )
    streaming = ["run", "streaming", "--detach", "-input", "/in"]
    name = "-Dmapreduce.job.name="
    job = cluster.hdfs(
        *streaming, "-output", "/a", "-mapper", mapper, "--reducers", "6", f"{name}Visits by day"
    )
    page.goto(cluster.hdfs("ui"))
    page.get_by_role("link", name="Jobs").click()
    page.locator(f"#{job}").click()
    expect(page.locator("h1 .state")).to_have_text("succeeded")
    expect(page.locator(".timeline .failed")).to_have_count(1)
    expect(page.get_by_role("row", name="m_000003_1")).to_contain_text("retry")
    look(page, "job")
    page.get_by_role("link", name="m_000003_0", exact=True).click()
    expect(page.locator("#log")).to_contain_text(MARKUP)
    look(page, "attempt")

    job = cluster.hdfs(*streaming, "-output", "/b", "-mapper", "sleep 1000", name + MARKUP)
    page.get_by_role("link", name="Jobs").click()
    look(page, "jobs")
    page.locator(f"#{job}").click()
    page.get_by_role("button", name="Kill").click()
    expect(page.locator("h1 .state")).to_have_text("killed")


def test_a_damaged_cluster(start: Callable[..., Cluster], page: Page) -> None:
    cluster = start("--datanodes", "4", "--namenodes", "3")
    options = ["-Ddfs.blocksize=1k", "-Ddfs.replication=2"]
    cluster.hdfs("put", *options, "-", "/file", stdin=b"a line\n" * 9000)
    page.goto(cluster.hdfs("ui"))
    for name in ("dn2", "dn3", "nn3"):
        cluster.kill(name)
    expect(page.locator("h1")).to_contain_text("Some data cannot be read")
    expect(page.get_by_text("hdfs admin remove-node dn2")).to_be_visible()
    look(page, "damaged")
    page.goto(cluster.status()["web"] + "/files/file")
    expect(page.locator(".blocks .missing").first).to_be_visible()
    look(page, "blocks")

    page.get_by_role("link", name="Overview").click()
    cluster.kill("nn2")
    expect(page.locator("#problem")).to_contain_text("no majority")
    cluster.hdfs("cluster", "start")
    expect(page.locator("h1")).to_contain_text("All is well")
