"""Runs the recipes of docs/guides/connect-an-agent.md as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillapp.models.calls import Call
from skillapp.releases.rollouts import start_rollout
from tests.console import ADMIN, needs
from tests.discovery.scripted import scripted_endpoint

MANUAL = (Path(__file__).parents[2] / "docs" / "guides" / "connect-an-agent.md").read_text(encoding="utf-8")
WEATHER = "def run(params):\n    return {'sky': 'clear over ' + params['city']}\n"


def model(body):
    """Calls the first tool, then repeats its result."""
    last = body["messages"][-1]
    message = {"role": "assistant", "content": str(last["content"])}
    if last["role"] != "tool":
        function = {"name": body["tools"][0]["function"]["name"], "arguments": json.dumps({"city": "Beijing"})}
        message = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return {"id": "r1", "object": "chat.completion", "created": 0, "model": body["model"], "choices": [choice]}


@pytest.mark.parametrize("heading", ["curl", "The OpenAI SDK", "The OpenAI Agents SDK without MCP", "An MCP client"])
def test_recipe_calls_a_skill_with_the_user_and_session_ids(console, heading):
    language, code = re.search(rf"## {heading}\n+```(\w+)\n(.*?)```", MANUAL, re.DOTALL).groups()
    needs(language != "sh" or shutil.which("curl"), "curl")
    console.publish("echo")
    console.publish("query_weather", WEATHER, description="Gives the weather.", parameters={"city": {"type": "string"}})
    with scripted_endpoint(model) as url:
        variables = {"CONSOLE_URL": console.url, "CONSOLE_KEY": console.key("agent"), "PATH": os.environ["PATH"]}
        variables |= {"MODEL": "scripted", "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url}
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "clear over Beijing" in done.stdout
    assert list(Call.objects.values_list("skill", "user_id", "session_id")) == [("query_weather", "u-17", "chat-1")]


@pytest.mark.parametrize("heading", ["LangGraph", "pydantic-ai", "The OpenAI Agents SDK"])
def test_a_framework_s_own_mcp_client_names_each_user_in_listings_and_calls(console, heading):
    code = re.search(rf"## {heading}\n+```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    city = {"city": {"type": "string"}}
    console.publish("query_weather", WEATHER, version="1.0.0", description="Gives the weather.", parameters=city)
    declines = "def run(params):\n    return {'success': False, 'error_code': 'NO_DATA', 'message': 'No station.'}\n"
    console.publish("query_weather", declines, version="1.1.0", description="Gives the sky.", parameters=city)
    start_rollout("query_weather", "1.1.0", {"percent": 0, "named_users": ["u-18"]}, actor=ADMIN)
    described = []

    def noting(body):
        if body["messages"][-1]["role"] != "tool":
            described.append(body["tools"][0]["function"]["description"])
        return model(body)

    # The recipe asks for one user. A second one in the same process must not inherit those ids.
    code += 'print(asyncio.run(answer("And tomorrow?", "u-18", "chat-2")))\n'
    with scripted_endpoint(noting) as url:
        variables = {"CONSOLE_URL": console.url, "CONSOLE_KEY": console.key("agent"), "LANGSMITH_TRACING": "false"}
        variables |= {"MODEL": "scripted", "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url}
        done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "clear over Beijing" in done.stdout
    assert "No station." in done.stdout
    assert described == ["Gives the weather.", "Gives the sky."]
    logged = Call.objects.order_by("seq").values_list("source", "version", "user_id", "session_id")
    assert list(logged) == [("mcp", "1.0.0", "u-17", "chat-1"), ("mcp", "1.1.0", "u-18", "chat-2")]


@pytest.mark.parametrize("heading", ["The OpenAI SDK", "The OpenAI Agents SDK without MCP"])
def test_recipe_sends_no_empty_list_of_tools(console, heading):
    code = re.search(rf"## {heading}\n+```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    bodies = []

    def small_talk(body):
        bodies.append(body)
        return model(body | {"messages": [{"role": "tool", "content": "Hello."}]})

    with scripted_endpoint(small_talk) as url:
        variables = {"CONSOLE_URL": console.url, "CONSOLE_KEY": console.key("agent")}
        variables |= {"MODEL": "scripted", "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url}
        subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, check=True)
    assert ["tools" in body for body in bodies] == [False]
