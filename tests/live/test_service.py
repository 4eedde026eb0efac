"""The service against a real browser and against schemathesis."""

import json
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

CONFIG = {"model_type": "llama", "num_hidden_layers": 2, "max_position_embeddings": 65536}
expect.set_options(timeout=60_000)  # For busy machines.


def serve(*flags):
    command = ["blockfit", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[-1]
        server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def url():
    yield from serve()


@pytest.fixture
def guarded_url(tmp_path):
    (tmp_path / "token").write_text("secret\r\n")
    yield from serve("--token-file", tmp_path / "token")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def report(page):
    return page.frame_locator("iframe").locator("main")


def first_sentence(*words):
    printed = subprocess.check_output(["blockfit", "plan", *words], text=True)
    return printed.splitlines()[0]


def test_a_shared_link_shows_what_the_command_prints(browser, url):
    page = browser.new_page()
    requested, problems = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(url)
    expect(report(page)).to_contain_text("vllm serve")

    page.select_option("[name=model]", "qwen3-32b")
    page.select_option("[name=gpu]", "rtx-4090")
    page.fill("[name=context]", "4K")
    flags = ["--gpu", "rtx-4090", "--gpus", "4", "--context", "4K", "--concurrency", "8"]
    expected = first_sentence("qwen3-32b", *flags)
    expect(report(page)).to_contain_text(expected)

    colleague = browser.new_page()
    colleague.goto(page.get_attribute("#share", "href"))
    expect(report(colleague)).to_contain_text(expected)
    assert [address for address in requested if not address.startswith(url)] == []
    assert problems == []


def test_a_set_up_from_a_search_can_be_checked(browser, url):
    page = browser.new_page()
    page.goto(url + "/#question=search&model=llama-3.1-70b")
    expect(report(page)).to_be_visible()
    page.click("text=Check GPUs")
    expect(page.locator("#error")).to_have_text("Choose a GPU.")
    page.select_option("[name=gpu]", "h200")
    page.fill("[name=pp]", "3")
    expect(report(page)).to_contain_text("--pipeline-parallel-size 3")


def test_a_priced_search_shows_what_the_command_prints(browser, url):
    page = browser.new_page()
    page.goto(url)
    expect(report(page)).to_be_visible()
    page.click("text=Find GPUs")
    fields = {
        "input_tokens": "p50=2k,p99=30k",
        "output_tokens": "400",
        "rate": "5/s",
        "ttft": "p99=5s",
        "tpot": "50ms",
        "price": "8xh100=20, h200=3.6",
        "min_replicas": "2",
    }
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    expect(page.locator("[name=concurrency]")).to_be_hidden()
    flags = [f"--{name}={value}" for name, value in fields.items()]
    command = ["blockfit", "search", "llama-3.1-70b", "--context=32K", "--format=json", *flags]
    expect(report(page)).to_contain_text(json.loads(subprocess.check_output(command))["summary"])
    expect(report(page).locator("polyline.frontier")).to_have_count(1)
    expect(report(page)).to_contain_text("--min-replicas 2")


def test_a_pasted_config_is_sized_and_its_text_stays_text(browser, url):
    page = browser.new_page()
    page.goto(url)
    expect(report(page)).to_be_visible()
    page.click("text=Size")
    page.select_option("[name=model]", "")
    page.fill("[name=config]", "\ufeff" + json.dumps(CONFIG, indent=2))
    expect(report(page)).to_contain_text("666,914,816")  # Its parameters, in transformers.
    expect(page.locator("[name=gpu]")).to_be_hidden()

    page.fill("[name=config]", json.dumps({"model_type": "<b>bold</b>"}))
    expect(page.locator("#error")).to_contain_text("<b>bold</b>")


def test_the_page_asks_for_the_token(browser, guarded_url):
    page = browser.new_page()
    page.goto(guarded_url + "/#question=search&model=llama-3.1-70b")
    expect(page.locator("#error")).to_contain_text("token")
    page.fill("#token", "secret")
    expect(report(page)).to_contain_text("h100")
    assert "secret" not in page.url


def test_schemathesis_finds_no_server_error(url, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
    command += ["--checks", checks, "--max-examples", "40", "--seed", "1"]
    subprocess.run(command, cwd=tmp_path, check=True)
