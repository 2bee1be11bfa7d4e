package sandbox_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/sandboxtest"
	"ctrbox/oci"
)

func answering(t *testing.T, reply *wire.Reply) *sandbox.Sandbox {
	return sandboxtest.New(t).Start("box", func(wire.Request) *wire.Reply { return reply })
}

func TestOnlyAFailureBeforeTheRequestMayBeRepeated(t *testing.T) {
	host := sandboxtest.New(t)
	box := host.Start("box", func(wire.Request) *wire.Reply { return nil })
	if _, err := box.Run(t.Context(), sandbox.Call{}); !errors.Is(err, sandbox.ErrLost) || errors.Is(err, sandbox.ErrUnreachable) {
		t.Errorf("an agent that died during the call gave %v", err)
	}
	if box.Status() != ctr.Running {
		t.Error("a sandbox whose agent listens is not running")
	}
	host.Kill("box")
	if _, err := box.Run(t.Context(), sandbox.Call{}); !errors.Is(err, sandbox.ErrUnreachable) || box.Status() != ctr.Stopped {
		t.Errorf("an agent that died before the call gave %v", err)
	}
}

func TestAWrongReplyLosesTheSandbox(t *testing.T) {
	for name, reply := range map[string]*wire.Reply{
		"no outcome":       {},
		"another version":  {Version: wire.Version + 1, Outcome: &wire.Outcome{}},
		"an unknown fault": {Fault: &fault.Error{Code: fault.Paused}},
	} {
		if _, err := answering(t, reply).Run(t.Context(), sandbox.Call{}); !errors.Is(err, sandbox.ErrLost) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	box := answering(t, &wire.Reply{File: &wire.FileInfo{Entries: make([]wire.Entry, 3)}})
	if _, err := box.File(t.Context(), wire.FileOp{Limit: 2}, nil, nil); !errors.Is(err, sandbox.ErrLost) {
		t.Errorf("more entries than were asked for: got %v", err)
	}
}

func TestWhatAnAgentSaysIsBounded(t *testing.T) {
	long := strings.Repeat("é", 5000)
	said := &wire.Outcome{ExitCode: 257, Notes: slices.Repeat([]string{long}, 100), Images: make([]string, 100)}
	got, err := answering(t, &wire.Reply{Outcome: said}).Run(t.Context(), sandbox.Call{})
	if err != nil || got.ExitCode != 1 || len(got.Notes) != 16 || got.Notes[0] != long[:1024] || len(got.Images) != 8 {
		t.Errorf("got exit code %d, %d notes and %d images: %v", got.ExitCode, len(got.Notes), len(got.Images), err)
	}
	err = answering(t, &wire.Reply{Fault: &fault.Error{Code: fault.Busy, Message: long}}).Reset(t.Context())
	if !fault.Is(err, fault.Busy) || len(err.Error()) > 2100 {
		t.Errorf("got %.40v", err)
	}
}

func TestACancelledCallKeepsTheSandboxAndALateOneLosesIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	box := sandboxtest.New(t).Start("box", func(wire.Request) *wire.Reply {
		cancel()
		<-t.Context().Done()
		return nil
	})
	if _, err := box.Run(ctx, sandbox.Call{}); !errors.Is(err, context.Canceled) || errors.Is(err, sandbox.ErrLost) {
		t.Errorf("a cancelled call gave %v", err)
	}
	late, stop := context.WithTimeout(t.Context(), time.Millisecond)
	defer stop()
	if _, err := box.Run(late, sandbox.Call{}); !errors.Is(err, sandbox.ErrLost) {
		t.Errorf("a missed deadline gave %v", err)
	}
}

func TestALossIsTheProgramsOnlyForMemoryOrTime(t *testing.T) {
	for _, c := range []struct {
		memory, overdue, blamed bool
		exitCode                int
	}{{true, true, true, 137}, {false, true, true, 124}, {false, false, false, 0}} {
		outcome := sandbox.Outcome{OutOfMemory: c.memory}
		if blamed := outcome.BlameProgram(sandbox.Call{}, c.overdue); blamed != c.blamed || outcome.ExitCode != c.exitCode {
			t.Errorf("%+v: got %v and exit code %d", c, blamed, outcome.ExitCode)
		}
	}
}

func TestAFailedSwitchLeavesThePackagesInDoubt(t *testing.T) {
	box := answering(t, nil)
	if box.SwitchPackages(func() error { return io.EOF }) == nil || !box.PackagesInDoubt() {
		t.Error("a failed switch left no doubt")
	}
	if err := box.SwitchPackages(func() error { return nil }); err != nil || box.PackagesInDoubt() {
		t.Errorf("a good switch left doubt: %v", err)
	}
}

func TestASandboxWithMountsIsNeverScrubbed(t *testing.T) {
	box := sandboxtest.New(t).Start("box", func(request wire.Request) *wire.Reply {
		t.Errorf("the agent was asked to %s", request.Op)
		return nil
	})
	box.ExposeWorkspace()
	if err := box.Scrub(t.Context()); err == nil || !strings.Contains(err.Error(), "folders of the host") {
		t.Errorf("got %v", err)
	}
}

func TestHaltDoesNotTakeAnUnreadableCgroupForAnEmptyOne(t *testing.T) {
	t.Parallel()
	host := sandboxtest.New(t)
	host.Dir.CgroupParent = "/../../../.." + t.TempDir() // It leads out of the cgroup filesystem.
	box := host.Factory.Adopt("box", oci.Limits{})
	if err := box.Halt(); err != nil {
		t.Errorf("a cgroup that is gone gave %v", err)
	}
	if err := os.MkdirAll(filepath.Join(host.Dir.CgroupParent, "box", "cgroup.procs"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := box.Halt(); !errors.Is(err, syscall.EISDIR) {
		t.Errorf("a cgroup that cannot be read gave %v", err)
	}
}

func TestACallThatIsCancelledAlreadyIsNotSent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	box := answering(t, &wire.Reply{Outcome: &wire.Outcome{}})
	for range 200 {
		if _, err := box.Run(ctx, sandbox.Call{}); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
}
