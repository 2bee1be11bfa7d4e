//go:build e2e

package sessions

import (
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestACallThatOnlyWaitsRefusesInputThatItCouldNotDeliver(t *testing.T) {
	t.Parallel()
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	const code = "import os, time\nwhile not os.path.exists('answer'): time.sleep(0.01)\nprint(open('answer').read())"
	server.Eval("s", code, testbed.Args{"wait": 1})
	for name, value := range (testbed.Args{"stdin": "yes\n", "files": testbed.Args{"answer": "yes"}, "env": testbed.Args{"A": "yes"}}) {
		server.Refused("sandbox_execute", testbed.Args{"session": "s", name: value, "wait": 1}, "invalid_argument", "with the code", "sandbox_file_ops")
	}
	testbed.WriteText(server, "s", "answer", "yes")
	if got := server.Execute(testbed.Args{"session": "s"}); got.Stdout != "yes\n" {
		t.Errorf("got %s", got.Text())
	}
}

func TestCodeThatOutlivesItsServerIsNotLoggedAsCancelled(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	first, second := bed.Serve(), bed.Serve()
	first.Create("s", "bash")
	first.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "touch began; until [ -e go ]; do sleep 0.01; done; echo done"})
	testbed.Eventually(t, "the code runs", func() bool { return !second.Try("sandbox_file_ops", testbed.FileOp("s", "read", "began")).IsError })
	_ = first.Signal(syscall.SIGTERM)
	testbed.WriteText(second, "s", "go", "")
	if got := second.Execute(testbed.Args{"session": "s"}); got.Stdout != "done\n" {
		t.Errorf("got %s", got.Text())
	}
	if failures, ends := testbed.LoggedEvents(bed, "EXECUTE_ERROR"), testbed.LoggedEvents(bed, "EXECUTE_END"); len(failures) > 0 || len(ends) != 1 {
		t.Errorf("the log has %+v and %+v", failures, ends)
	}
}
