"""The report, as a real browser shows it."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import kinelens
from tests.find.colour_bundle import write_colour_bundle
from tests.find.scenes import film

MARKUP = '<img src=x onerror="document.title=1"> & co'


@pytest.fixture(scope="module")
def browser(unavailable):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        unavailable("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    offline = "disable-quic disable-background-networking disable-component-update disable-sync"
    flags = f"headless disable-gpu no-first-run window-size=1200,900 {offline}"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def select(parent, selector):
    return parent.find_elements(By.CSS_SELECTOR, selector)


def test_bars_curves_and_thumbnails_match_the_segments(tmp_path, cli, browser, colour_bundle, clip, events):
    assert cli("run", colour_bundle, clip, "--report", tmp_path / "report.html")[0] == 0
    browser.get((tmp_path / "report.html").as_uri())

    plot = select(browser, ".plot")[0].rect
    bars = sorted(select(browser, ".bar"), key=lambda bar: bar.rect["x"])
    for bar, (start, end, label) in zip(bars, events, strict=True):
        assert 10 * (bar.rect["x"] - plot["x"]) / plot["width"] == pytest.approx(start, abs=0.1)
        assert 10 * bar.rect["width"] / plot["width"] == pytest.approx(end - start, abs=0.2)
        bar.click()
        assert select(browser, "figure:target b")[0].text == label

    heights = dict(
        browser.execute_script("return [...document.querySelector('polyline').points].map(p => [p.x, p.y])")
    )
    assert heights[200] < 5 < 95 < heights[600]
    sizes = browser.execute_script("return [...document.images].map(i => [i.naturalWidth, i.naturalHeight])")
    assert sizes == [[288, 162]] * 3
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_labels_and_names_stay_text_and_fit_a_phone(tmp_path, browser):
    video = film(tmp_path / f"{MARKUP}.mp4", 2, [(0, 2, "red")])
    kinelens.load(write_colour_bundle(tmp_path / "bundle", [MARKUP, "blue"]))(video).save(
        tmp_path / "report.html"
    )
    browser.set_window_size(400, 800)
    browser.get((tmp_path / "report.html").as_uri())
    assert select(browser, "h1")[0].text == f"{MARKUP}.mp4"
    assert [heading.text for heading in select(browser, "h2")] == [f"{MARKUP}\n1 segment", "blue\nnot found"]
    assert len(select(browser, "img")) == 1
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.set_window_size(1200, 900)
