//go:build e2e

package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
)

func TestADrainMovesFilesCheckpointsAndPackages(t *testing.T) {
	c, registry := newCluster(t), testbed.NewRegistry()
	registry.AddPython(testbed.Release{Name: "alpha", Version: "1.0"})
	registry.AddPython(testbed.Release{Name: "beta", Version: "1.0"})
	// The target has another containerd, with no image, and no registry answers it.
	c.Add(testbed.Private(t, nil), testbed.New(t, registry.Env()...))
	target, source := c.Replicas[0], c.Replicas[1]
	made := source.Create("work", "python", testbed.WithPackages("alpha"), testbed.Args{"env": testbed.Args{"COLOUR": "red"}})
	testbed.WriteText(source.Server, "work", "note", "early")
	source.Act("checkpoint", "work", testbed.WithCheckpoint("early"))
	source.Install("work", "beta")
	source.Do("sandbox_install", testbed.Args{"session": "work", "manager": "apt", "packages": []string{"hello"}}, nil)
	const sum = "import hashlib; hashlib.sha256(open('big', 'rb').read()).hexdigest()"
	before := source.Eval("work", "import os; open('note', 'w').write('late'); open('big', 'wb').write(os.urandom(20 << 20))\n"+sum).Result
	source.Create("old", "python", testbed.WithPackages("alpha"), testbed.Args{"ttl": 2})
	testbed.WriteText(source.Server, "old", "note", "expired")
	testbed.Eventually(t, "it has expired", func() bool { places, _ := kubebed.List(source.Server); return len(places) == 1 })
	registry.Close()

	testbed.Contains(t, source.Root().Must("drain"), "Sessions moved: 2")
	if disks := testbed.DiskFiles(source.Bed); len(disks) != 0 || testbed.LatestEvent(source.Bed, "SESSION_TRANSFER").Details["replica"] != target.Name {
		t.Errorf("the source still has %v, or no event", disks)
	}
	if ran := source.Eval(made.ID, sum); ran.Result != before || !ran.StateLost {
		t.Errorf("got %s", ran.Text())
	}
	_ = source.Daemon.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the drained replica is not missed", func() bool { _, notes := kubebed.List(target.Server); return notes == "" })

	testbed.PrintsExactly("red\nHello, world!\n")(t, target.Eval("work", "import alpha, beta, os; _ = os.system('echo $COLOUR; hello')"))
	wantText(t, target.Server, "work", "note", "late")
	target.Act("restore", "work", testbed.WithCheckpoint("early"))
	wantText(t, target.Server, "work", "note", "early")
	testbed.WantShown(t, target.Eval("work", "import alpha, importlib.util; importlib.util.find_spec('beta') is None"), "True")
	target.Act("recover", "old", testbed.Args{"ttl": 600})
	wantText(t, target.Server, "old", "note", "expired")
}

func TestADrainUnderLoadRefusesNoCall(t *testing.T) {
	c := newCluster(t)
	c.Add(testbed.New(t), testbed.New(t), testbed.New(t))
	source := c.Replicas[2]
	var stop atomic.Bool
	var writing sync.WaitGroup
	written := make([]int, 6)
	for i := range written {
		source.Create(fmt.Sprint("s", i), "bash")
		writing.Go(func() {
			for ; !stop.Load() || written[i] == 0; written[i]++ {
				if reply := c.Replicas[written[i]%3].Try("sandbox_execute", testbed.Args{"session": fmt.Sprint("s", i), "code": "printf x >>log"}); reply.IsError {
					t.Error(reply.Text())
					return
				}
			}
		})
	}
	writing.Go(func() {
		for n := 0; !stop.Load(); n++ {
			if places, notes := kubebed.List(c.Replicas[n%3].Server); len(places) != len(written) {
				t.Errorf("a list has %v, %q", places, notes)
			}
		}
	})
	drained := source.Root().Run(nil, "drain")
	stop.Store(true)
	writing.Wait()
	testbed.Contains(t, drained.Stdout+drained.Stderr, "Sessions moved: 6")
	source.Create("after", "bash")
	piped := source.Root().Serve()
	piped.Begin("sandbox_session", named("create", "piped"))
	testbed.PrintsExactly("behind\n")(t, piped.Eval("piped", "echo behind"))
	if strings.Contains(c.objects(), source.Name) {
		t.Errorf("the sessions are on %s", c.objects())
	}
	testbed.Contains(t, source.Root().Must("drain", "--cancel"), "takes sessions again")
	source.Create("again", "bash")
	if places, _ := kubebed.List(source.Server); places["again"] != source.Name || len(places) != 8 {
		t.Errorf("got %v", places)
	}
	for i, count := range written {
		wantText(t, source.Server, fmt.Sprint("s", i), "log", strings.Repeat("x", count))
	}
}

func TestADrainWithNowhereToGoChangesNothing(t *testing.T) {
	_, source, other := pair(t)
	source.Create("s", "bash")
	source.Eval("s", "x=1")
	_ = other.Daemon.Signal(syscall.SIGKILL)
	if drained := source.Root().Run(nil, "drain"); drained.ExitCode == 0 || !strings.Contains(drained.Stderr, "do not scale down") {
		t.Errorf("got %+v", drained)
	}
	testbed.PrintsExactly("1\n")(t, source.Eval("s", "echo $x"))
	testbed.Contains(t, testbed.New(t).Run(nil, "drain").Stderr, "only a replica")
}

func TestAMoveSurvivesTheLossOfItsObject(t *testing.T) {
	c, target, source := pair(t)
	source.Create("s", "bash", testbed.Args{"ttl": 3})
	// Only the agent knows that this keeps the session from expiring.
	source.Eval("s", "echo kept >note; sleep 600", testbed.Args{"wait": 100, "timeout": 600_000})
	time.Sleep(3 * time.Second)
	intercept := func(_ string, pass func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		c.intercept.Store(nil)
		c.Kubectl("delete", "sessions", "--all", "--wait=false")
		return pass()
	}
	c.intercept.Store(&intercept)
	if drained := source.Root().Run(nil, "drain"); drained.ExitCode == 0 {
		t.Errorf("got %+v", drained)
	}
	source.Act("extend", "s")
	testbed.Contains(t, source.Root().Must("drain"), "Sessions moved: 1")
	wantText(t, target.Server, "s", "note", "kept\n")
}

func TestAKilledMoveLeavesTheSessionWholeInOnePlace(t *testing.T) {
	c, target, source := pair(t)
	both := []*kubebed.Replica{target, source}
	kill := func(victims []*kubebed.Replica) {
		for _, victim := range victims {
			_ = victim.Daemon.Signal(syscall.SIGKILL)
		}
	}
	for name, test := range map[string]struct {
		victims []*kubebed.Replica
		// at is "copy", "commit" before that has reached the API, or "answer" after it has.
		at    string
		holds *kubebed.Replica
	}{
		"the source while copying": {both[1:], "copy", source}, "the target while copying": {both[:1], "copy", source},
		"the target before the commit": {both[:1], "commit", source}, "both before the commit": {both, "commit", source},
		"the source after the commit": {both[1:], "answer", target}, "the target after the commit": {both[:1], "answer", target},
		"both after the commit": {both, "answer", target},
	} {
		t.Log("killing", name)
		source.Create("s", "bash")
		source.Eval("s", "echo saved >note")
		source.Act("checkpoint", "s", testbed.WithCheckpoint("saved"))
		sum := source.Eval("s", "head -c 60M /dev/urandom >big; md5sum big").Stdout

		late := make(chan func() *httptest.ResponseRecorder, 1)
		intercept := func(body string, pass func() *httptest.ResponseRecorder) (answer *httptest.ResponseRecorder) {
			if !strings.Contains(body, `"replica":"`+target.Name) || c.intercept.Swap(nil) == nil {
				return pass()
			}
			if test.at == "answer" {
				answer = pass()
			}
			kill(test.victims)
			late <- pass
			return answer
		}
		drain := source.Root().Command("drain")
		if test.at != "copy" {
			c.intercept.Store(&intercept)
		}
		if err := drain.Start(); err != nil {
			t.Fatal(err)
		}
		if test.at == "copy" {
			for len(testbed.DiskFiles(target.Bed)) == 0 {
			}
			kill(test.victims)
			late <- nil
		}
		commit, _ := <-late, drain.Wait()
		for _, victim := range test.victims {
			victim.Restart()
		}
		c.AwaitAll()
		testbed.Eventually(t, "only one replica has the disks", func() bool {
			return len(testbed.DiskFiles(test.holds.Bed)) == 2 && len(testbed.DiskFiles(source.Bed))+len(testbed.DiskFiles(target.Bed)) == 2
		})
		if test.at == "commit" && commit().Code != http.StatusConflict {
			t.Error("a commit that arrived late has counted")
		}
		for _, through := range both {
			testbed.PrintsExactly(sum)(t, through.Eval("s", "md5sum big"))
		}
		if places, _ := kubebed.List(source.Server); places["s"] != test.holds.Name || c.objects() != test.holds.Name {
			t.Errorf("it is listed on %v, and its object says %s", places, c.objects())
		}
		source.Act("restore", "s", testbed.WithCheckpoint("saved"))
		wantText(t, target.Server, "s", "note", "saved\n")
		source.Act("destroy", "s")
		source.Root().Must("drain", "--cancel")
		testbed.Eventually(t, "its name is free", func() bool { return c.objects() == "" })
	}
}
