//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestASessionWaitsForAMainFunctionThatPolls(t *testing.T) {
	t.Parallel()
	server := testbed.New(t).Serve()
	const poll = "await new Promise((next) => { let left = 3; const poll = setInterval(() => --left || (clearInterval(poll), next()), 20) })"
	const sleep = "await new Promise((next) => setTimeout(next, 20))"
	for _, language := range []string{"javascript", "typescript"} {
		server.Create(language, language)
		for _, body := range []string{poll, sleep + ";" + poll + ";" + sleep} {
			testbed.PrintsExactly("over\n")(t, server.Eval(language, "async function main() { "+body+"; console.log('over') }\nmain();"))
		}
		// Neither a promise that nothing can settle any more, nor an interval that outlasts the promise, holds the call.
		testbed.PrintsExactly("")(t, server.Eval(language, "(async () => { "+poll+"; await new Promise(() => {}) })()"))
		testbed.PrintsExactly("")(t, server.Eval(language, "(async () => { setInterval(() => {}, 20); "+sleep+" })()"))
	}
}
