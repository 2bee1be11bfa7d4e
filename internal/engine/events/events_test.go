package events

import (
	"cmp"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox/seccomp"
	"ctrbox/oci"
)

// newRecorder returns a recorder whose log cannot be opened while *broken is set.
func newRecorder(t *testing.T, level oci.Level, broken *error) (*Recorder, *audit.Log) {
	log, err := audit.Open(t.TempDir(), audit.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	settings := &config.Config{Security: level, Audit: config.Audit{Enabled: true}}
	return NewRecorder(settings, zap.NewNop(), func() (*audit.Log, error) { return log, *broken }), log
}

func TestOnlyStrictRefusesWorkThatCannotBeRecorded(t *testing.T) {
	for level, refuses := range map[oci.Level]bool{oci.Strict: true, oci.Standard: false} {
		broken := io.ErrClosedPipe
		r, _ := newRecorder(t, level, &broken)
		event := audit.Subject{Owner: "ada"}.Event(audit.ExecuteStart, nil)
		if first, required := r.RecordFirst(event), r.Require(); (first != nil) != refuses || (required != nil) != refuses {
			t.Errorf("%s: got %v and %v", level, first, required)
		}
		broken = nil
		if err := cmp.Or(r.RecordFirst(event), r.Require()); err != nil {
			t.Errorf("%s: with a working log: %v", level, err)
		}
		if r.Lost("ada") != 1 || r.Lost("bob") != 0 {
			t.Errorf("%s: ada lost %d events, and bob %d", level, r.Lost("ada"), r.Lost("bob"))
		}
	}
}

func TestASandboxsEventsBelongToItsLastUser(t *testing.T) {
	r, log := newRecorder(t, oci.Standard, new(error))
	r.SandboxStarted("box", "bash", time.Second)
	r.SandboxAcquired(audit.Subject{Owner: "ada", Sandbox: "box"}, nil)
	r.SandboxRemoved("box")
	r.SyscallDenied(seccomp.Violation{Sandbox: "box", Syscall: "ptrace"})
	r.SandboxRemoved("unused")
	written, err := log.Recent(audit.Query{})
	var owners []string
	for _, event := range written {
		owners = append(owners, event.Owner)
	}
	if got := strings.Join(owners, " "); got != "root ada ada ada root" {
		t.Errorf("got %q: %v", got, err)
	}
}
