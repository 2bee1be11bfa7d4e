package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
)

// What the languages' libraries and the usual tools print when there is no network, or no room.
var (
	noNetworkPhrases = []string{
		"etwork is unreachable", "Temporary failure in name resolution", "Could not resolve host", "unable to resolve host", "ENETUNREACH",
		"EAI_AGAIN", "ENOTFOUND", "failed to lookup address", "dial tcp: lookup", "Was there a typo in the url",
	}
	noSpacePhrases = []string{"o space left on device", "ENOSPC", "database or disk is full", "PytorchStreamWriter failed writing file"}
)

// shownOutput says what rendering did to a call's output.
type shownOutput struct {
	limit        int
	cut, invalid bool
}

// explain tells a model which limits a call met, and what to do next.
func (x *Execution) explain(outcome sandbox.Outcome, shown shownOutput) []string {
	notes := slices.Clone(outcome.Notes)
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	project := x.projectNote(outcome)
	missing := cmp.Or(project, x.missingNote(outcome))
	add(missing != "", "%s", missing)
	if outcome.ExitCode != 0 && x.Runtime != nil && !outcome.TimedOut {
		notes = append(notes, x.Runtime.Explain(outcome.ExitCode, string(outcome.Stderr.Head)+string(outcome.Stderr.Tail), x.Session != "")...)
	}
	if outcome.ExitCode != 0 {
		notes = append(notes, x.machineNotes(string(outcome.Stderr.Head)+string(outcome.Stderr.Tail))...)
	}
	add(outcome.ExitCode != 0 && outcome.Stderr.Contains("Executable doesn't exist at ") && outcome.Stderr.Contains("ms-playwright"),
		`Playwright's own browsers are not here. In a session with "resources": {"memory": "2GiB", "pids": 512}, call sandbox_install with `+
			`"packages": ["chromium"] and "manager": "apt", and launch it with the executable path /usr/bin/chromium.`)
	limits := x.Limits
	if outcome.TimedOut {
		notes = append(notes, x.timeoutNote(outcome))
	}
	// A program's own streams are no place for this.
	if len(outcome.Written) > 0 && !x.Streamed {
		notes = append(notes, discardedNote(outcome.Written))
	}
	add(outcome.TimedOut && outcome.Timeout <= 300*time.Millisecond, "timeout is in milliseconds, not seconds.")
	add(outcome.Interrupted && !outcome.TimedOut, "The code was interrupted.")
	add(outcome.Running,
		"The code is still running. Call sandbox_execute with the session and no code to wait for more, or interrupt it with sandbox_session.")
	// addLimit ends a note with the call that raises the limit.
	addLimit := func(applies bool, more func() string, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...)+more())
		}
	}
	if outcome.OutOfMemory || outcome.KilledEarlier {
		notes = append(notes, x.MemoryNote(outcome.MemoryKill, !outcome.OutOfMemory))
	}
	addLimit(outcome.ExitCode != 0 && outcome.Stderr.Contains("JavaScript heap out of memory"), x.moreMemory,
		"The heap reached the sandbox's memory limit. Work on the data in smaller pieces.")
	addLimit(outcome.OutOfPids, x.morePids, "The sandbox reached its limit of %d processes and threads (pids). Start fewer at once.", limits.Pids)

	noSpace := slices.ContainsFunc(noSpacePhrases, outcome.Stderr.Contains)
	scratch := config.Size(sandbox.ScratchBytes(limits))
	if x.Session != "" {
		addLimit(outcome.WorkspaceFull || noSpace && !outcome.ScratchFull && !x.StateDiskFull, x.moreDisk,
			"The workspace has reached its disk limit of %s. Delete files that are no longer needed.", config.Size(limits.WorkspaceBytes))
		add(x.StateDiskFull, "The host's disk that holds the workspace is full, so writes may have failed or been lost. "+
			"Destroy sessions that you no longer need, or have the operator make room.")
		addLimit(outcome.ScratchFull, x.moreMemory,
			"/tmp and /dev/shm have reached their limit of %s, half of the memory. Delete files there, or use the workspace, which is on disk.", scratch)
	} else {
		addLimit(outcome.ScratchFull || noSpace, x.moreMemory,
			"The disk limit was reached: a one-shot's writable folders hold %s together, half of its memory. A session has a larger workspace.", scratch)
	}

	add(len(outcome.Denied) > 0,
		"The sandbox denied the system call %s, and the attempt was audited. No security level allows it.", strings.Join(outcome.Denied, ", "))
	add(outcome.StateLost, "The session's interpreter had to restart, so its variables are gone. Its files remain.")
	add(shown.cut,
		"Output was cut to the limit of %d bytes (maxOutput), keeping its start and end. Print less, or write it to a file in a session.", shown.limit)
	add(shown.invalid, "The output was not valid UTF-8, and each invalid byte is shown as U+FFFD. Encode binary data, or write it to a file.")
	add(project == "" && slices.ContainsFunc(noNetworkPhrases, outcome.Stderr.Contains), "%s", x.noNetworkNote())
	return notes
}

// MemoryNote says why a process was killed: during this call, or earlier.
func (x *Execution) MemoryNote(cause sandbox.MemoryKill, earlier bool) string {
	killed := "A process was killed"
	if earlier {
		killed = "Before this call, a process of the session was killed"
	}
	if cause == sandbox.SharedLimit {
		return killed + " because all sandboxes together ran out of memory (limits.total_memory). Destroy or reset sessions that you no longer need."
	}
	return fmt.Sprintf("%s at the sandbox's memory limit of %s. Work on the data in smaller pieces.%s", killed, config.Size(x.Limits.MemoryBytes), x.moreMemory())
}

// noNetworkNote is for code that tried to connect, and found no route or no name server.
func (x *Execution) noNetworkNote() string {
	note := "The sandbox has no network. Pass data in with files, stdin or sandbox_file_ops."
	if len(x.Network) > 0 {
		note = "The session reaches only " + strings.Join(x.Network, ", ") +
			", and only through the proxy that HTTPS_PROXY names. Use a client that honours that variable."
	} else if x.HostsOnOffer {
		note += " Or create a session with network: sandbox_inspect lists the hosts on offer."
	}
	if x.RegistriesOnOffer && !slices.Contains(x.Network, api.Registries) {
		note += ` For pip, npm, go or cargo, create or fork a session with "network": ["registries"].`
	}
	return note
}
