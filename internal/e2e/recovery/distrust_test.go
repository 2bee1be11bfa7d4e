//go:build e2e

package recovery

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

// distrustServe starts a server whose sandboxes have the stand-in for their agent. It does atBoot when it starts.
func distrustServe(t *testing.T, bed *testbed.Bed, atBoot string) *testbed.Server {
	script, err := os.ReadFile("testdata/standin_agent.py")
	recoveryCheck(t, err)
	script = bytes.Replace(script, []byte(`AT_BOOT = "honest"`), fmt.Appendf(nil, "AT_BOOT = %q", atBoot), 1)
	return lifetimeServe(bed, lifetimeInstall(t, script))
}

// distrustCall asks the stand-in for a misdeed, in a session or else as a one-shot.
func distrustCall(server *testbed.Server, session, misdeed string, more testbed.Args) *mcpclient.Pending {
	args := testbed.Args{"language": "python", "code": "# @" + misdeed + "@", "session": session}
	for name, value := range more {
		args[name] = value
	}
	return server.Begin("sandbox_execute", args)
}

func distrustStillServes(server *testbed.Server, session string) {
	server.T.Helper()
	if got := server.Finish(distrustCall(server, session, "honest", nil)).Execution(); got.Stdout != "ok" {
		server.T.Errorf("the next call gives %.300s", got.Text())
	}
}

func TestDistrustOfAnAgentThatBreaksTheProtocol(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := distrustServe(t, bed, "honest")
	server.Create("s", "python")
	peak := func() int64 { return host.Number(fmt.Sprintf("/proc/%d/status", server.Process.Pid), "VmHWM:") << 10 }
	before := peak()

	for _, misdeed := range []string{
		"garbage", "not-json", "deep-json", "huge-length", "half-frame", "hang-up", "wrong-kind", "no-outcome", "other-version", "unknown-fault", "crowd", "flood",
	} {
		t.Run(misdeed, func(t *testing.T) {
			server := server.In(t)
			recoveryUnavailable(t, server.Finish(distrustCall(server, "", misdeed, nil)), "repeat the call")
			recoveryUnavailable(t, server.Try("sandbox_file_ops", testbed.Args{"session": "s", "operation": "read", "path": "@" + misdeed + "@"}), "files remain")
			if got := server.Act("get", "s"); got.State != "stopped" {
				t.Errorf("the session's sandbox is still %s", got.State)
			}
		})
	}
	distrustStillServes(server, "")
	distrustStillServes(server, "s")

	if reply := server.Finish(distrustCall(server, "", "long-fault", nil)); !reply.IsError || reply.Bytes > 4096 {
		t.Errorf("a fault of %d bytes came through", reply.Bytes)
	}
	if got := server.Finish(distrustCall(server, "s", "excess", nil)).Execution(); got.IsError || got.Bytes > 100_000 ||
		len(got.Notes) > 24 || len(got.Images()) > 0 || got.ExitCode != 0 {
		t.Errorf("an outcome past every bound came as %d bytes: %.300s", got.Bytes, got.Text())
	}
	recoveryUnavailable(t, server.Finish(distrustCall(server, "", "never-ends", nil)))
	if grown := peak() - before; before <= 0 || grown > 96<<20 {
		t.Errorf("the server grew by %d MiB from %d MiB", grown>>20, before>>20)
	}

	// The stand-in says yes to every scrub.
	server.Finish(distrustCall(server, "", "litter", nil))
	testbed.Eventually(t, "the scrub is found out", func() bool { return strings.Contains(server.Log(), "replacing a sandbox") })
	if got := server.Finish(distrustCall(server, "", "look", nil)).Execution(); got.Stdout != "" || got.ExitCode != 0 {
		t.Errorf("the next one-shot finds %s", got.Text())
	}
	server.Act("destroy", "s")
	server.Stop()
	bed.Settles(nil)
}

func TestDistrustOfAnAgentThatKeepsTheServerWaiting(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := distrustServe(t, bed, "honest")
	brief := testbed.Args{"timeout": 100}
	calls := map[string]*mcpclient.Pending{}
	for _, misdeed := range []string{"silence", "trickle"} {
		calls["a one-shot's "+misdeed] = distrustCall(server, "", misdeed, brief)
	}
	// The one that stalls goes on answering that all is well.
	for _, misdeed := range []string{"silence", "stall"} {
		server.Create(misdeed, "python")
		calls["a session's "+misdeed] = distrustCall(server, misdeed, misdeed, brief)
	}
	distrustStillServes(server, "")

	var failedBoots []*mcpclient.Pending
	var others []*testbed.Server
	for _, atBoot := range []string{"absence", "exit", "garbage", "huge-length", "other-version"} {
		other := distrustServe(t, bed, atBoot)
		others, failedBoots = append(others, other), append(failedBoots, distrustCall(other, "", "honest", nil))
	}
	for i, other := range others {
		recoveryUnavailable(t, other.Finish(failedBoots[i]), "agent did not answer", "same build")
		other.Stop()
	}

	for name, call := range calls {
		if got := server.Finish(call).Execution(); !got.TimedOut || got.ExitCode != 124 || got.StateLost != strings.Contains(name, "session") {
			t.Errorf("%s ends in %s", name, got.Text())
		}
	}
	for _, name := range []string{"silence", "stall"} {
		distrustStillServes(server, name)
		server.Act("destroy", name)
	}
	server.Stop()
	bed.Settles(nil)
}
