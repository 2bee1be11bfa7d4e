//go:build e2e

// Package differential checks that generated programs do the same through sandbox_execute as under the image's plain interpreter.
package differential

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

var (
	seed     = flag.Uint64("seed", 0, "the first program's seed, from which the others count up; 0 picks one")
	programs = flag.Int("programs", 15, "how many programs to run in each language as one-shots, and as many in a session")
	shrink   = flag.Bool("shrink", false, "reduce each program that fails")
)

func TestMain(m *testing.M) { testbed.Main(m) }

type language struct {
	name string
	// interpreter and file make the plain command.
	interpreter, file string
	grammars          []string
	quote             func(string) string
}

var languages = []language{
	{"python", "python3 -u", "main.py", []string{"python.txt"}, strconv.Quote},
	{"javascript", "node", "main.js", []string{"javascript.txt"}, strconv.Quote},
	{"typescript", "bun", "main.ts", []string{"javascript.txt", "typescript.txt"}, strconv.Quote},
	{"bash", "bash", "main.sh", []string{"bash.txt"}, func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }},
}

// input is every program's standard input.
const input = "first line\nzweite Zeile é\nno line end"

func TestProgramsBehaveAsUnderThePlainInterpreter(t *testing.T) {
	first := *seed
	if first == 0 {
		first = 1 + rand.Uint64N(1e9)
	}
	t.Logf("-seed=%d repeats this run", first)
	shared := testbed.New(t).Serve()
	for _, l := range languages {
		for _, mode := range []string{"one-shot", "session"} {
			t.Run(l.name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				r := runner{Server: shared.In(t), language: l, plainSession: "plain " + l.name + " " + mode}
				r.Create(r.plainSession, l.name)
				if mode == "session" {
					// All programs share it, so that what one leaves behind shows in the next.
					r.session = r.Create(l.name, l.name).Name
				}
				g := readGrammar(t, l.quote, l.grammars...)
				for i := range uint64(*programs) {
					r.check(&program{grammar: g, seed: first + i, inSession: r.session != ""})
				}
			})
		}
	}
}

// runner runs one language's programs in both ways.
type runner struct {
	*testbed.Server
	language
	// session is "" for one-shots. plainSession has the same image, and starts the plain interpreter as a child.
	session, plainSession string
}

func (r runner) check(p *program) {
	source := p.source()
	difference := r.compare(source)
	if difference == "" {
		return
	}
	if *shrink {
		source = p.shrink(func(smaller string) bool {
			found := r.compare(smaller)
			if found != "" {
				difference = found
			}
			return found != ""
		})
	}
	r.T.Errorf("-seed=%d -programs=1 -shrink repeats and reduces this program:\n%s\n%s", p.seed, source, difference)
}

// compare says how the two runs differ, if they do.
func (r runner) compare(source string) string {
	want := r.runPlainly(source)
	args := testbed.Args{"language": r.name, "code": source, "stdin": input, "maxOutput": 262144, "timeout": 90_000, "wait": 120_000}
	if r.session != "" {
		args["session"] = r.session
	}
	ran := r.Execute(args)
	difference := differs("stdout", want.Stdout, ran.Stdout) + differs("stderr", withoutTrace(want.Stderr), withoutTrace(ran.Stderr)) +
		differs("the exit code", strconv.Itoa(want.ExitCode), strconv.Itoa(ran.ExitCode)) + differs("the previous call's late output", "", ran.Background)
	if difference != "" && len(ran.Notes) > 0 {
		difference += fmt.Sprintf("notes: %q", ran.Notes)
	}
	if difference != "" && r.session != "" {
		r.Act("reset", r.session) // Its late output must not fail the next program too.
	}
	return difference
}

// plainScript runs a program in an empty folder, with a pipe for each stream, and prints the results once the pipes have closed.
// Its own standard error is dropped, since the shell reports there when a signal kills the program.
const plainScript = `(
	results=$(mktemp -d) && cd "$(mktemp -d)" && mv /workspace/program %[2]s || exit
	{ { cat | %[1]s %[2]s 2>&3 >&4 3>&- 4>&-; echo $? >$results/code; } 3>&1 2>/dev/null | cat >$results/err; } 4>&1 | cat >$results/out
	for name in out err code; do base64 -w0 $results/$name && echo; done
	rm -r $results "$PWD"
)`

func (r runner) runPlainly(source string) testbed.Output {
	ran := r.Eval(r.plainSession, fmt.Sprintf(plainScript, r.interpreter, r.file), testbed.Args{
		"language": "bash", "files": map[string]string{"program": source}, "stdin": input, "maxOutput": 262144, "timeout": 90_000, "wait": 120_000,
	})
	var results []string
	for line := range strings.Lines(ran.Stdout) {
		if decoded, err := base64.StdEncoding.DecodeString(line); err == nil {
			results = append(results, string(decoded))
		}
	}
	if ran.ExitCode != 0 || len(results) != 3 {
		r.T.Fatalf("the plain interpreter gave no result: %.1000s\n%s", ran.Text(), source)
	}
	code, err := strconv.Atoi(strings.TrimSpace(results[2]))
	// Without this, a mistake in a grammar would pass, since both runs would fail alike.
	if before, _, _ := strings.Cut(results[1], failing); err != nil || strings.Contains(strings.ToLower(before), "error") {
		r.T.Fatalf("the program is faulty (%v): %.2000s\n%s", err, before, source)
	}
	return testbed.Output{Stdout: results[0], Stderr: results[1], ExitCode: code}
}

// A program prints failing to its standard error before it fails on purpose, with failure in the error's message.
const (
	failing = "failing now\n"
	failure = "on_purpose"
)

// withoutTrace keeps of an uncaught error only whether its message was shown. The trace names files and frames, which differ.
func withoutTrace(stderr string) string {
	if before, trace, failed := strings.Cut(stderr, failing); failed {
		return fmt.Sprint(before, failing, "message shown: ", strings.Contains(trace, failure))
	}
	return stderr
}

// differs shows both texts from shortly before their first difference.
func differs(what, want, got string) string {
	if want == got {
		return ""
	}
	same := 0
	for same < min(len(want), len(got)) && want[same] == got[same] {
		same++
	}
	from := max(0, same-60)
	return fmt.Sprintf("%s differs at byte %d\n  plain:  %.500q\n  ctrbox: %.500q\n", what, same, want[from:], got[from:])
}
