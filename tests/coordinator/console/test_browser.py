"""The main flows in headless Chromium, on the federation of `rescind demo --console`."""

import json
import signal
import zipfile

from playwright.sync_api import expect

from tests.support.command import rescind, start


def test_from_signing_in_to_a_verified_export(page, tmp_path):
    complaints, hosts = [], set()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    with start("demo", "--console", "--json", "--dir", tmp_path / "demo") as demo:
        try:
            login = json.loads(demo.stdout.readline())["console"]
            page.goto(login["url"])
            expect(page.get_by_label("Name")).to_be_focused()
            for text, key in ((login["name"], "Tab"), (login["password"], "Enter")):
                page.keyboard.type(text)
                page.keyboard.press(key)
            expect(page.get_by_role("link", name="4 of 4 silos connected")).to_be_visible()
            page.keyboard.press("Tab")
            expect(page.get_by_text("Skip to the page")).to_be_focused()
            steer_a_job(page, (tmp_path / "demo" / "demo-data" / "job.yaml").read_text())
            erase_a_class(page)
            page.get_by_role("link", name="Models").click()
            model = download(page, "Download the current model", tmp_path / "model.zip")
            expect(page.get_by_role("row").filter(has_text="Current")).to_contain_text("demo")
            page.get_by_role("link", name="Compliance").click()
            expect(page.get_by_text("Verified", exact=True)).to_have_count(4)
            export = download(page, "Download the export", tmp_path / "export.zip")
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert "weights.safetensors" in zipfile.ZipFile(model).namelist()
    assert json.loads(rescind("verify", export, "--json").stdout)["open_requests"] == 0
    assert hosts == {login["url"].split("/")[2]}
    assert [text for text in complaints if "status of 400" not in text] == []


def steer_a_job(page, job):
    job = job.replace("name: breast-cancer", "name: second").replace("rounds: 10", "rounds: 2000")
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_role("link", name="Submit a job").click()
    page.get_by_label("Dataset").select_option("breast-cancer")
    page.get_by_label("Or its text").fill(job.replace("epsilon", "epsilom"))
    page.get_by_role("button", name="Preview the plan").click()
    expect(page.locator("#problems")).to_contain_text("privacy.epsilom: unknown key")
    page.get_by_label("Or its text").fill(job)
    page.get_by_role("button", name="Preview the plan").click()
    page.get_by_role("button", name="Submit for approval").click()
    expect(page.get_by_text("of 2000")).to_be_visible()  # With no reload.
    expect(page.get_by_role("img", name="Running ε against the dataset's budget")).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("demo paused it")).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_text("demo cancelled it")).to_be_visible()


def erase_a_class(page):
    page.get_by_role("link", name="Erasures").click()
    page.get_by_role("button", name="Propose to erase the class").click()
    expect(page.get_by_role("link", name="Go back")).to_be_focused()
    page.get_by_role("button", name="Propose the erasure").click()
    page.get_by_role("row").filter(has_text="benign").get_by_role("link", name="Certificate").click(
        timeout=60_000
    )
    expect(page.get_by_role("term").filter(has_text="Adapter")).to_be_visible()


def download(page, button, path):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    started.value.save_as(path)
    return path
