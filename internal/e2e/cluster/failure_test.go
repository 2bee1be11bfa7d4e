//go:build e2e

package cluster

import (
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
)

func TestOnlyTheSessionsOfAReplicaThatIsAwayAreUnavailable(t *testing.T) {
	c, staying, going := pair(t)
	staying.Create("here", "bash")
	going.Create("there", "bash")
	testbed.WriteText(staying.Server, "there", "note", "kept")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		_ = going.Daemon.Signal(signal)
		staying.Refused("sandbox_execute", testbed.Args{"session": "there", "code": "true"}, "unavailable", going.Name, "files are kept")
		staying.Refused("sandbox_session", named("create", "there"), "unavailable", going.Name)
		testbed.PrintsExactly("on\n")(t, staying.Eval("here", "echo on"))
		staying.Act("destroy", staying.Create("new", "bash").Name)
		if places, notes := kubebed.List(staying.Server); len(places) != 1 || !strings.Contains(notes, going.Name) {
			t.Errorf("got %v, %q", places, notes)
		}
		testbed.Contains(t, staying.Do("sandbox_security", testbed.Args{"action": "events"}, nil).Text(), going.Name)
		testbed.Contains(t, staying.Do("sandbox_inspect", testbed.Args{"target": "sessions"}, nil).Text(), going.Name)
		testbed.Contains(t, staying.Root().Run(nil, "sessions").Stderr, going.Name)
		testbed.Contains(t, staying.Root().Run(nil, "audit").Stderr, going.Name)
		going.Restart()
		c.AwaitAll()
		wantText(t, staying.Server, "there", "note", "kept")
	}
}

func TestAReplicaThatHangsIsAwayAndOneThatIsQuietIsNot(t *testing.T) {
	_, staying, hanging := pair(t)
	hanging.Create("there", "bash")
	testbed.PrintsExactly("woke\n")(t, staying.Eval("there", "x=1; sleep 12; echo woke"))
	hanging.Daemon.Send(syscall.SIGSTOP)
	defer hanging.Daemon.Send(syscall.SIGCONT)
	call := testbed.Args{"session": "there", "code": "echo $x"}
	staying.Refused("sandbox_execute", call, "unavailable", "outcome is unknown")
	staying.Refused("sandbox_execute", call, "unavailable", hanging.Name, "files are kept")
	hanging.Daemon.Send(syscall.SIGCONT)
	testbed.Eventually(t, "it is back", func() bool { return !staying.Try("sandbox_execute", call).IsError })
	testbed.PrintsExactly("1\n")(t, staying.Eval("there", "echo $x"))
}

func TestWorkGoesOnWhileTheAPIIsDown(t *testing.T) {
	c, first, second := pair(t)
	for _, name := range []string{"used", "unused", "doomed"} {
		first.Create(name, "bash")
	}
	second.Eval("used", "x=1")
	second.Create("other", "bash")
	c.setAPIDown(true)
	for _, through := range c.Replicas {
		testbed.PrintsExactly("1\n")(t, through.Eval("used", "echo $x"))
		testbed.PrintsExactly("2\n")(t, through.Eval("unused", "echo 2"))
		testbed.PrintsExactly("3\n")(t, through.Run("bash", "echo 3"))
		through.Refused("sandbox_session", named("create", "new"), "unavailable", "Kubernetes API", "no session can be created")
		through.Refused("sandbox_session", named("get", "absent"), "not_found")
		if places, notes := kubebed.List(through.Server); len(places) != 4 || notes != "" {
			t.Errorf("got %v, %q", places, notes)
		}
	}
	second.Act("destroy", "doomed")
	testbed.Contains(t, second.Root().Run(nil, "drain").Stderr, "Kubernetes API")
	_ = first.Daemon.Signal(syscall.SIGKILL)
	first.Restart()
	testbed.PrintsExactly("1\n")(t, first.Eval("used", "echo $x"))
	testbed.PrintsExactly("4\n")(t, first.Eval("other", "echo 4"))
	first.Act("destroy", "other")

	c.setAPIDown(false)
	testbed.Eventually(t, "the destroyed session's object is gone", func() bool { return c.objects() == "ctrbox-0 ctrbox-0" })
	second.Create("new", "bash")
	testbed.Contains(t, c.objects(), second.Name)
}

func TestLostObjectsAreWrittenAgain(t *testing.T) {
	c, first, second := pair(t)
	first.Create("s", "bash")
	testbed.WriteText(first.Server, "s", "note", "kept")
	c.Kubectl("delete", "sessions,replicas", "--all", "--wait=false")
	c.AwaitAll()
	_ = first.Daemon.Signal(syscall.SIGTERM)
	first.Restart()
	c.AwaitAll()
	testbed.Eventually(t, "the session has its object", func() bool { return c.objects() == first.Name })
	wantText(t, second.Server, "s", "note", "kept")
}
