//go:build e2e

package languages

import (
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// substitutions are scripts whose process substitutions print after the shell has finished.
var substitutions = map[string]driverTurn{
	"a log of both streams": {code: "exec > >(tee run.log) 2>&1; echo one; echo two >&2", stdout: "one\ntwo\n"},
	"a branch of tee":       {code: "seq 5 | tee >(wc -l) >/dev/null", stdout: "5\n"},
	"a loop":                {code: `exec 2> >(while read -r l; do sleep .1; echo "E: $l" >&2; done); echo a >&2; echo b >&2`, stderr: "E: a\nE: b\n"},
	"a slow start":          {code: "echo late > >(sleep .3; cat)", stdout: "late\n"},
	"a busy pipeline":       {code: "seq 300000 > >(sort -rn | sed -n 1p)", stdout: "300000\n"},
	"one that ignores INT":  {code: "echo kept > >(tee -i >(sleep .2; wc -c) >/dev/null)", stdout: "5\n"},
	"in another script":     {code: "bash -c 'exec > >(sleep .2; cat); echo inner; exit 3'", stdout: "inner\n", exit: 3},
	"beside a job":          {code: "exec > >(sleep .2; cat); sleep 600 & echo started", stdout: "started\n"},
	"one that never ends":   {code: "echo > >(sleep 600); echo started", timeout: 1000, stdout: "started\n", note: "process substitution"},
}

func TestBashWaitsForProcessSubstitutions(t *testing.T) {
	t.Run("one-shot", func(t *testing.T) { checkOneShotTurns(t, "bash", substitutions) })
	sessions := map[string][]driverTurn{
		"a log that lasts through the session": {
			{code: `exec > >(while read -r l; do sleep .1; echo "$l"; done | tee run.log); echo one`, stdout: "one\n"},
			{code: "echo two", stdout: "two\n"},
			{code: "wc -l <run.log; exit 3", stdout: "2\n", exit: 3, stateLost: true},
		},
		"a timeout kills the log": {
			{code: "k=1; exec > >(tee run.log) 2>&1; sleep 600", timeout: 500, exit: 124},
			{code: "echo $k; echo two >&2", stdout: "1\n", stderr: "two", note: "undone"},
		},
		"a later call ends the input": {
			{code: "exec 4> >(tac | sed 's/^/-/'); echo b >&4"},
			{code: "echo a >&4; exec 4>&-", stdout: "-a\n-b\n"},
		},
	}
	for name, turn := range substitutions {
		sessions[name] = []driverTurn{turn}
	}
	t.Run("session", func(t *testing.T) { checkSessionTurns(t, "bash", sessions) })
	t.Run("from Python", func(t *testing.T) {
		checkOneShotTurns(t, "python", map[string]driverTurn{
			"a script": {code: "import subprocess\n_ = subprocess.run(['bash', '-c', 'echo late > >(sleep .2; cat)'])", stdout: "late\n"},
		})
	})
}

// A call that waited for one of these jobs would give up with a note.
func TestBashDoesNotWaitForBackgroundJobs(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("jobs", "bash")
	for _, job := range []string{
		"sleep 600", "echo | sleep 600", "echo | (sleep 600; :)", "yes | cat >/dev/null", "f() { echo | sleep 600; }; f",
		"python3 - <<<'import time; time.sleep(600)'", "coproc cat; :",
	} {
		code := job + " & echo started"
		for _, ran := range []mcpclient.Execution{server.Run("bash", code), server.Eval("jobs", code)} {
			if ran.Stdout != "started\n" || len(ran.Notes) > 0 {
				t.Errorf("%s: %s", code, ran.Text())
			}
		}
	}
}

func TestBashGivesUpOnAProcessSubstitutionOnce(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	testbed.HasNote(t, server.Eval("s", "exec 3> >(sleep 600)", testbed.Args{"timeout": 1000}), "process substitution")
	if ran := server.Eval("s", "echo next"); ran.Stdout != "next\n" || len(ran.Notes) > 0 {
		t.Error(ran.Text())
	}
}

func TestBashInterruptEndsAProcessSubstitution(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	if ran := server.Eval("s", "k=1; echo > >(sleep 600)", testbed.Args{"wait": 200}); !ran.Running {
		t.Fatal(ran.Text())
	}
	server.Act("interrupt", "s")
	testbed.WantShown(t, server.Eval("s", "echo $k; ! pgrep -r S -x sleep"), "1")
}
