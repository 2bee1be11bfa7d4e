package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
)

var portTaken = regexp.MustCompile(`(?i)address already in use|EADDRINUSE|port \d+ is already in use`)

// ProcessNotes explains the failure of a named process as that of a call.
func (x *Execution) ProcessNotes(report sandbox.ProcessReport) []string {
	if report.Running || report.ExitCode == 0 {
		return nil
	}
	return x.explain(sandbox.Outcome{
		Outcome: wire.Outcome{ExitCode: report.ExitCode, Stderr: report.Output},
		Denied:  report.Denied, OutOfMemory: report.MemoryKill != "", MemoryKill: report.MemoryKill,
		OutOfPids: report.OutOfPids && slices.ContainsFunc([]string{"temporarily unavailable", "EAGAIN", "new thread"}, report.Output.Contains),
	}, shownOutput{})
}

// timeoutNote tells a server, which would never have ended, from slow code.
func (x *Execution) timeoutNote(outcome sandbox.Outcome) string {
	note := fmt.Sprintf("The code was stopped at its timeout of %d ms. ", outcome.Timeout.Milliseconds())
	if len(outcome.Serving) == 0 {
		return note + "Raise timeout if it needs longer."
	}
	where := ""
	if x.Session == "" {
		where = " in a session"
	}
	return note + fmt.Sprintf(`It listened on port %d. Start a server with sandbox_process%s, which keeps it running and can expose its port to the user. `+
		`For other code, raise timeout.`, outcome.Serving[0], where)
}

func (x *Execution) portNote(stderr string) string {
	if x.Session == "" || !portTaken.MatchString(stderr) {
		return ""
	}
	return "Another process of the session has that port. The action list of sandbox_process shows them: signal that one, reset the session, or use another port."
}

// discardedNote names the files that went with a one-shot's sandbox.
func discardedNote(written []string) string {
	return fmt.Sprintf(`A one-shot keeps nothing, so these files were discarded: %s. To hand them to the user, name them in "outputs".`,
		strings.Join(written, ", "))
}
