"""Reads a plan of tool calls on standard input, makes them with the official Python SDK, and prints what came back."""

import asyncio
import json
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


def connect(plan: dict[str, Any]) -> Client:
    """Return a client for the plan's URL, or else for its command."""
    if plan["url"]:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {plan['token']}"}, timeout=170, trust_env=False)
        return Client(streamable_http_client(plan["url"], http_client=http))
    command, *args = plan["command"]
    return Client(StdioServerParameters(command=command, args=args, env=plan["env"], cwd="/"))


async def follow(plan: dict[str, Any]) -> dict[str, Any]:
    """Make the plan's calls. The SDK checks each result against its tool's output schema."""
    steps: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    async with connect(plan) as client:
        listed = await client.list_tools()
        results = [
            await client.call_tool(call["name"], call["arguments"], progress_callback=note) for call in plan["calls"]
        ]
    return {
        "tools": [tool.name for tool in listed.tools],
        "results": [result.model_dump(mode="json", by_alias=True) for result in results],
        "progress": len(steps),
    }


json.dump(asyncio.run(follow(json.load(sys.stdin))), sys.stdout)
