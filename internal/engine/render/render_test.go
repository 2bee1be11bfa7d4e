package render

import (
	"strings"
	"testing"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

func output(text string) wire.Output { return wire.Output{Head: []byte(text), Size: int64(len(text))} }

func failedWith(stderr string) sandbox.Outcome {
	return sandbox.Outcome{Outcome: wire.Outcome{ExitCode: 1, Stderr: output(stderr)}}
}

func TestOutputOfEscapesIsCutToFitAReply(t *testing.T) {
	for maxOutput, budget := range map[int]int{DefaultMaxOutput: api.DefaultReplyBytes, 256 << 10: api.MaxReplyBytes} {
		text := output("start" + strings.Repeat("\x01", maxOutput-8) + "end")
		result := (&Execution{MaxOutput: maxOutput}).Result(sandbox.Outcome{Outcome: wire.Outcome{Stdout: text, Stderr: text}})
		if api.ReplyBytes(result) > budget || result.Truncated.Stdout != text.Size {
			t.Errorf("got %d bytes, and %+v", api.ReplyBytes(result), result.Truncated)
		}
		if !strings.HasPrefix(result.Stdout, "start") || !strings.HasSuffix(result.Stdout, "end") {
			t.Error("an end of the output is missing")
		}
	}
}

func TestRunningCodeHasNoExitCodeAndStreamedCodeNoOutput(t *testing.T) {
	result := (&Execution{MaxOutput: 100, Streamed: true}).Result(sandbox.Outcome{Outcome: wire.Outcome{Running: true, Stdout: output("x")}})
	if result.ExitCode != nil || !result.Running || result.Stdout != "" {
		t.Errorf("got %+v", result)
	}
}

func TestNotesSayWhatToDoNext(t *testing.T) {
	python, bash := runtimes.Find("python"), runtimes.Find("bash")
	missing := failedWith("ModuleNotFoundError: No module named 'six'\n")
	noNode := failedWith("main.sh: line 1: node: command not found\n")
	for _, c := range []struct {
		want    string
		x       Execution
		outcome sandbox.Outcome
	}{
		{`Repeat this call with "packages": ["six"]`, Execution{Runtime: python}, missing},
		{`{"session": "s", "packages": ["six"]}`, Execution{Runtime: bash, SessionRuntime: python, Session: "s"}, missing},
		{`"packages": ["six"], "manager": "pip"}`, Execution{Runtime: bash, SessionRuntime: bash, Session: "s"}, missing},
		{`"packages": ["six"], "manager": "pip"}`, Execution{Runtime: python, SessionRuntime: runtimes.Find("go"), Session: "s"}, missing},
		{`"language": "javascript"`, Execution{Runtime: bash, Host: python, Session: "s", CanMove: true}, noNode},
		{`"packages": ["nodejs"], "manager": "apt"`, Execution{Runtime: bash, Host: python, Session: "s"}, noNode},
		{"Create a javascript session", Execution{Runtime: bash}, noNode},
		{"memory limit of 64 MiB", Execution{Limits: oci.Limits{MemoryBytes: 64 << 20}}, sandbox.Outcome{OutOfMemory: true}},
		{"milliseconds, not seconds", Execution{}, sandbox.Outcome{Outcome: wire.Outcome{TimedOut: true, Timeout: 30 * time.Millisecond}}},
		{"lists the hosts on offer", Execution{HostsOnOffer: true}, failedWith("ENOTFOUND")},
		{"reaches only example.org", Execution{Network: []string{"example.org"}}, failedWith("ENOTFOUND")},
		{"A session has a larger workspace", Execution{}, failedWith("ENOSPC")},
		{"not valid UTF-8", Execution{}, failedWith("\xff")},
		{"An image was left out", Execution{}, sandbox.Outcome{Outcome: wire.Outcome{Images: []string{"no image"}}}},
	} {
		c.x.MaxOutput = DefaultMaxOutput
		if notes := strings.Join(c.x.Result(c.outcome).Notes, "\n"); !strings.Contains(notes, c.want) {
			t.Errorf("got %q, want %q", notes, c.want)
		}
	}
}
