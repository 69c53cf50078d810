"""The built wheel, away from the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import httpx2
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_serves_its_pages_assets_and_samples(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := tmp_path / "installed")
    # -S leaves out the checkout, which this environment has on its path. The libraries are named by hand.
    env = os.environ | {"SKILL_CONSOLE_HOME": str(tmp_path / "home"), "SKILL_CONSOLE_DATABASE_URL": ""}
    env["PYTHONPATH"] = os.pathsep.join([str(installed), sysconfig.get_path("purelib")])
    env.pop("DJANGO_SETTINGS_MODULE", None)
    command = [sys.executable, "-S", "-m", "skillapp.cli", "serve", "--port", "0"]
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stdout if "first admin" in line).split()[-1]
            with httpx2.Client(base_url=link.split("/setup/")[0], timeout=120, trust_env=False) as browser:
                form = {"csrfmiddlewaretoken": browser.get(link).cookies["skill_console_csrf"], "username": "admin"}
                browser.post(link, data=form | dict.fromkeys(("password", "again"), "a-long-test-password"))
                pages = [browser.get(path) for path in ("/skills/", "/skills/query_weather/health/", "/api/v1/docs")]
                assert [page.status_code for page in pages] == [200] * 3
                assert "query_order_status" in pages[0].text
                assert "调试台" in browser.get("/skills/", headers={"Accept-Language": "zh-CN"}).text
                assets = {
                    url for page in pages for url in re.findall(r'(?:src|href)="([^"]+\.(?:js|css|svg))', page.text)
                }
                assert len(assets) > 5
                assert [url for url in assets if url[0] != "/" or browser.get(url).status_code != 200] == []
        finally:
            server.terminate()
