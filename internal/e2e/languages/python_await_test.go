//go:build e2e

package languages

import "testing"

func TestPythonAsyncioRunBesideTopLevelAwait(t *testing.T) {
	const f = "import asyncio\nasync def f(n): return await asyncio.sleep(.001, n)\n"
	cases := map[string]driverTurn{
		"before and after": {code: f + "print(asyncio.run(f(1)))\nprint(await f(2))\nasyncio.run(f(3))", stdout: "1\n2\n", result: "3"},
		"in a function":    {code: f + "def g(): return asyncio.run(f(1))\ng() + await f(2)", result: "3"},
		"a task goes on":   {code: f + "t = asyncio.create_task(f(1))\nasyncio.run(f(2)) + await t + await asyncio.create_task(f(4))", result: "7"},
		"another loop":     {code: f + "loop = asyncio.new_event_loop()\nn = loop.run_until_complete(f(1))\nloop.close()\nn + await f(2)", result: "3"},
		"an error":         {code: f + "async def g(): 1 / 0\ntry: asyncio.run(g())\nexcept ZeroDivisionError: print(await f(1))", stdout: "1\n"},
		"inside a coroutine, as in plain Python": {
			code: f + "async def g(): asyncio.run(f(1))\nawait g()", exit: 1, stderr: "cannot be called from a running event loop", note: "Use await",
		},
		"the running loop": {
			code: f + "await f(1)\nasyncio.get_event_loop().run_until_complete(f(2))", exit: 1, stderr: "already running", note: "Use await",
		},
	}
	t.Run("one-shot", func(t *testing.T) { checkOneShotTurns(t, "python", cases) })
	sessions := map[string][]driverTurn{
		"imported earlier": {{code: f + "from asyncio import run"}, {code: "run(f(1)) + await f(2)", result: "3"}},
		"an interrupt": {
			{code: f + "k = await f(1)"},
			{code: "await f(1)\nasyncio.run(asyncio.sleep(60))", timeout: 500, exit: 124, stderr: "KeyboardInterrupt"},
			{code: "k + await f(2)", result: "3"},
		},
	}
	for name, turn := range cases {
		sessions[name] = []driverTurn{turn}
	}
	checkSessionTurns(t, "python", sessions)
}
