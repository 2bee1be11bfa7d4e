//go:build e2e

package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"ctrbox/client"
	"ctrbox/internal/e2e/testbed"
)

// TestMain leaves the examples to TestExamples, which gives them a daemon.
func TestMain(m *testing.M) {
	if os.Getenv(inExamples) != "" {
		os.Exit(m.Run())
	}
	os.Args = append(os.Args, "-test.skip=^Example")
	testbed.Main(m)
}

const inExamples = "CLIENT_EXAMPLES"

func TestExamples(t *testing.T) {
	examples := exec.Command(os.Args[0], "-test.run=^Example", "-test.v")
	examples.Env = []string{inExamples + "=1", "CTRBOX_SOCKET=" + testbed.New(t).Listen().Socket}
	if output := testbed.RunCommand(t, examples, nil); output.ExitCode != 0 || !strings.Contains(output.Stdout, "--- PASS: ExampleSession") {
		t.Errorf("%+v", output)
	}
}

// must ends the test binary at an error. It cannot take t as well, since its arguments are a call's two results.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func is[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("want %v, got %v", want, got)
	}
}

func refused(t *testing.T, err error, code client.ErrorCode) {
	t.Helper()
	if typed, ok := errors.AsType[*client.Error](err); !ok || !errors.Is(err, code) || typed.Message == "" {
		t.Errorf("want %s, got %v", code, err)
	}
}

func TestOverTheSocketAndHTTP(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t)
	token := testbed.AddToken(bed, "program")
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	for name, box := range map[string]*client.Client{"socket": client.OverSocket(daemon.Socket), "HTTP": client.OverHTTP(daemon.URL, token, nil)} {
		t.Run(name, func(t *testing.T) {
			defer box.Close()
			oneShots(t, box)
			session := must(box.CreateSession(t.Context(), "it's ż", client.SessionOptions{Language: "python", TTL: time.Hour}))
			files(t, session)
			processes(t, session, name == "socket")
			lifetime(t, box, session)
		})
	}
	_, err := client.OverHTTP(daemon.URL, "wrong", nil).Sessions(t.Context())
	refused(t, err, client.ErrBlocked)
	_, err = client.OverSocket(t.TempDir() + "/absent").Sessions(t.Context())
	refused(t, err, client.ErrUnavailable)
}

func oneShots(t *testing.T, box *client.Client) {
	ctx := t.Context()
	failed := must(box.Run(ctx, client.Code{Language: "bash", Source: "cat f; echo $A >&2; exit 3", Files: map[string]string{"f": "ż"}}))
	is(t, failed.Stdout, "ż")
	is(t, failed.ExitCode, 3)
	is(t, must(box.Run(ctx, client.Code{Language: "bash", Source: "sleep 600", Timeout: 200 * time.Millisecond})).TimedOut, true)
	is(t, must(box.Run(ctx, client.Code{Language: "python", Source: "print('x' * 9000)", MaxOutput: 2000})).Truncated, true)
	_, err := box.Run(ctx, client.Code{Language: "cobol", Source: "x"})
	refused(t, err, client.ErrInvalidArgument)
}

func files(t *testing.T, session *client.Session) {
	ctx, content := t.Context(), bytes.Repeat([]byte{0, 255, 7}, 300_000)
	is(t, session.WriteFile(ctx, "a/b.bin", content), nil)
	is(t, session.WriteFile(ctx, "a/empty", nil), nil)
	is(t, bytes.Equal(must(session.ReadFile(ctx, "a/b.bin")), content), true)
	listed := must(session.List(ctx, "a", false))
	is(t, len(listed), 2)
	is(t, listed[0].Size, int64(len(content)))
	is(t, session.Remove(ctx, "a", true), nil)
	_, err := session.ReadFile(ctx, "a/b.bin")
	refused(t, err, client.ErrNotFound)
}

func processes(t *testing.T, session *client.Session, mayExpose bool) {
	ctx := t.Context()
	cat, _, err := session.Start(ctx, "cat", client.Command{Line: "cat"}, client.Await{For: time.Millisecond})
	is(t, err, nil)
	is(t, must(cat.Write(ctx, "back\n", client.Await{Until: "back\n"})).Text, "back\n")
	is(t, must(cat.CloseInput(ctx, client.Await{For: 30 * time.Second})).Running, false)
	if !mayExpose {
		return
	}
	web, _, err := session.Start(ctx, "web", client.Command{Line: "python3 -um http.server 8000"}, client.Await{Until: "Serving"})
	is(t, err, nil)
	page, err := http.Get(must(session.Expose(ctx, 8000)))
	if err != nil {
		t.Fatal(err)
	}
	defer page.Body.Close()
	testbed.Contains(t, string(must(io.ReadAll(page.Body))), "Directory listing")
	is(t, must(web.Signal(ctx, "KILL", client.Await{For: 30 * time.Second})).Running, false)
}

func lifetime(t *testing.T, box *client.Client, session *client.Session) {
	ctx := t.Context()
	value := func(of *client.Session, source string) string {
		return must(of.Run(ctx, client.Code{Source: source})).Value
	}
	is(t, must(session.Install(ctx, client.Install{Packages: []string{"a"}})).Versions["a"], "1.0")
	is(t, value(session, "import a; k = 41; a.__version__"), "'1.0'")

	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := session.Run(brief, client.Code{Source: "while True: pass", Timeout: time.Hour})
	is(t, errors.Is(err, context.DeadlineExceeded), true)
	is(t, value(session, "k + 1"), "42")

	is(t, session.Pause(ctx), nil)
	is(t, must(session.Info(ctx)).State, "paused")
	is(t, session.Resume(ctx), nil)
	is(t, session.Checkpoint(ctx, "before"), nil)
	is(t, session.WriteFile(ctx, "later", []byte("x")), nil)
	copied := must(session.Fork(ctx, "copy"))
	is(t, session.Restore(ctx, "before"), nil)
	is(t, value(session, "import os; os.listdir()"), "[]")
	is(t, value(copied, "import os; os.listdir()"), "['later']")
	_, err = box.CreateSession(ctx, "copy", client.SessionOptions{Language: "python"})
	refused(t, err, client.ErrAlreadyExists)
	is(t, errors.Join(session.Destroy(ctx), copied.Destroy(ctx)), nil)
	is(t, len(must(box.Sessions(ctx))), 0)
}

func TestNeedsOnlyTheStandardLibrary(t *testing.T) {
	list := testbed.AsDeveloper("env", "CGO_ENABLED=0", "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "./client")
	is(t, testbed.RunCommand(t, list, nil).Stdout, "ctrbox/client\n")
}
