import re
from pathlib import Path

import httpx2
from django.utils.html import strip_tags

from skillapp.operations.demo.visitor import invite_visitor
from skillapp.spec.sources.zip_archive import write_zip
from tests.console import eventually, served


def test_the_demo_tells_its_stories_and_touches_nothing_real(tmp_path):
    real = {"SKILL_CONSOLE_HOME": f"{tmp_path}/home", "SKILL_CONSOLE_DATABASE_URL": f"sqlite:///{tmp_path}/real.db"}
    plain = {"timeout": 60, "trust_env": False, "verify": False}
    with served(real, command="demo") as demo, httpx2.Client(base_url=demo.url, **plain) as visitor:
        link, key, home = (re.search(each, demo.printed)[1] for each in (r"demo: (\S+)", r"(skc_\w+)", r"in (/.*)\)"))
        text = " ".join(strip_tags(visitor.get(link, follow_redirects=True).text).split())
        assert httpx2.get(link, **plain).status_code == 404
        for story in (
            "The history is made up",
            "order_id has the wrong type. Nearly all are from demo-mobile-app",
            "Mostly with no error code",
            "query_logistics Calls take",
            "analyze_sentiment unused",
            "legacy_invoice_lookup imported",
            "1.1.0 at 25%",
            "1 call waits for approval",
        ):
            assert story in text
        assert "search_orders" in visitor.get("/chains/").text

        def read(path):
            return visitor.get(f"/api/v1{path}", headers={"Authorization": f"Bearer {key}"}).json()

        crashes = read("/calls?skill=query_weather&outcome=fault")["items"]
        assert sum(call["session_id"].startswith("made-up-") for call in crashes) <= 2  # too few for a verdict
        assert read("/skills/query_weather/rollout")["stable"]["calls"] > 30
        assert read("/skills/query_return_policy/versions/2.0.0/impact")["refused"]
        held, *earlier = read("/rollouts?skill=project_info_query")["items"]
        assert [each["state"] for each in earlier] == ["promoted", "aborted"]
        assert held["held"], held["verdict"]
        assert "project_id" in [change["path"] for change in held["changes"]]
        assert read("/calls?skill=project_info_query&version=1.1.0&outcome=fault")["items"]
        assert read("/calls?mark=wrong_skill")["items"]

        def post(path, **body):
            return visitor.post(f"/api/v1{path}", headers={"Authorization": f"Bearer {key}"}, **body).json()

        chain = next(chain for chain in read("/chains")["items"] if chain["skills"][0] == "search_orders")
        [drafted] = post("/skills", files={"file": write_zip({"describe.yaml": chain["draft"].encode()})})["skills"]
        answer = post(f"/skills/{drafted['name']}/invoke", json={"arguments": {"keyword": "kettle"}})
        assert list(answer["data"]) == chain["skills"], answer
        eventually(lambda: read("/calls?limit=1")["items"][0]["session_id"].startswith("live-"))
    assert not Path(home).exists()
    assert not list(tmp_path.iterdir())


def test_the_demo_link_opens_no_real_console(db, client):
    assert client.get(f"/demo/{invite_visitor().token}/").status_code == 404
