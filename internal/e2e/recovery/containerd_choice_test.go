//go:build e2e

package recovery

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

// withSystemAddress builds a ctrbox that looks for the system's containerd at this address, and never at the machine's own.
func withSystemAddress(t *testing.T, address string) string {
	t.Helper()
	binary := filepath.Join(filepath.Dir(testbed.Binary()), "ctrbox-"+state.RandomID(4))
	t.Cleanup(func() { _ = os.Remove(binary) })
	build := testbed.AsDeveloper("go", "build", "-trimpath", "-ldflags=-X ctrbox/ctr.systemAddress="+address, "-o", binary, "./cmd/ctrbox")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// The linker ignores -X for a variable that does not exist.
	if content, err := os.ReadFile(binary); !bytes.Contains(content, []byte(address)) {
		t.Fatalf("the build did not take the address (%v)", err)
	}
	return binary
}

func TestAStateFolderKeepsToItsContainerd(t *testing.T) {
	// One bed's containerd plays the system's. Any command of that bed starts it.
	system := testbed.Private(t, []string{"bash"})
	start, stop := func() { system.Must("images", "list") }, func() { system.End(syscall.SIGKILL, system.ContainerdPID()) }
	binary := withSystemAddress(t, system.Address)
	serve := func(bed *testbed.Bed) *testbed.Server {
		command := bed.With(bed.T, "CONTAINERD_ADDRESS=").Command("serve")
		command.Path = binary
		return testbed.Connect(bed.T, command)
	}
	list := testbed.Args{"action": "list"}
	hasSession := func(server *testbed.Server) bool {
		return strings.Contains(string(server.Do("sandbox_session", list, new(any)).Structured), `"kept"`)
	}
	usedPrivate := func(bed *testbed.Bed) bool { return fileExists(filepath.Join(bed.StateDir, "containerd")) }

	t.Run("the system's", func(t *testing.T) {
		bed := testbed.Private(t, nil)
		record := filepath.Join(bed.StateDir, "containerd.json")
		// The bed cleans up only its private containerd.
		t.Cleanup(func() {
			if t.Failed() {
				start()
				bed.With(t, "CONTAINERD_ADDRESS="+system.Address).Run(nil, "sessions", "remove", "kept")
			}
		})
		first := serve(bed)
		first.Create("kept", "bash")
		first.Eval("kept", "echo safe >file")
		first.Stop()

		for _, folder := range []string{"with a record", "without one, as an older ctrbox left it"} {
			stop()
			server := serve(bed)
			server.Refused("sandbox_session", list, "unavailable", system.Address, "systemctl start containerd", `address = "private"`)
			start()
			testbed.PrintsExactly("safe\n")(t, server.Eval("kept", "cat file"))
			server.Stop()
			if err := os.Remove(record); err != nil || usedPrivate(bed) {
				t.Fatalf("a state folder %s got a private containerd, or no record (%v)", folder, err)
			}
		}

		// A call that comes while containerd is restarting waits for it.
		stop()
		server := serve(bed)
		call := server.Send("tools/call", testbed.Args{"name": "sandbox_session", "arguments": list})
		testbed.Eventually(t, "the choice is made", func() bool { return fileExists(record) })
		start()
		testbed.Contains(t, string(server.Finish(call).Structured), `"kept"`)
		server.Stop()

		// The bed's own commands set the address "private". That wins, and changes nothing for later starts.
		if listed := bed.Must("sessions", "list"); strings.Contains(listed, "kept") || !usedPrivate(bed) {
			t.Errorf("with the address private, the sessions are %s", listed)
		}
		if server = serve(bed); !hasSession(server) {
			t.Error("one start with another address changed the choice")
		}
		server.Act("destroy", "kept")
		server.Stop()

		for content, phrase := range map[string]string{`{"format":1,"addr`: "is damaged; delete it", `{"format":2}`: "newer ctrbox"} {
			if err := os.WriteFile(record, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			server = serve(bed)
			server.Refused("sandbox_session", list, "unavailable", record, phrase)
			server.Stop()
		}
		if bed.Must("reset", "--yes"); fileExists(record) {
			t.Error("reset left the record")
		}
	})

	t.Run("a private one", func(t *testing.T) {
		bed := testbed.Private(t, nil)
		record := filepath.Join(bed.StateDir, "containerd.json")
		stop()
		for _, folder := range []string{"that is new, while the system's is down", "without a record, while the system's is up"} {
			server := serve(bed)
			hasSession(server)
			server.Stop()
			content, _ := os.ReadFile(record)
			if err := os.Remove(record); err != nil || string(content) != `{"format":1,"address":"private"}` || !usedPrivate(bed) {
				t.Fatalf("a state folder %s has the record %q (%v)", folder, content, err)
			}
			start()
		}
	})
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
