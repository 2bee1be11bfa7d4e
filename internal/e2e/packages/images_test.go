//go:build e2e

package packages

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

func TestImagesTravelToAnotherHost(t *testing.T) {
	bed := testbed.Private(t, []string{"python"})
	var rows []struct{ Name, State, Version string }
	if err := json.Unmarshal([]byte(bed.Must("images", "list", "--json")), &rows); err != nil {
		t.Fatal(err)
	}
	var ready []string
	for _, row := range rows {
		if row.State == "ready" {
			ready = append(ready, row.Name)
		}
	}
	if !slices.Equal(ready, []string{"python"}) || len(rows) != len(runtimes.All()) {
		t.Fatalf("listed %+v", rows)
	}
	if got, want := bed.Must("images", "build", "py"), "python: ready, "+rows[0].Version+"\n"; got != want {
		t.Errorf("building an imported image printed %q, want %q", got, want)
	}
	if table := bed.Must("images", "list"); !strings.Contains(table, "Python 3.") || !strings.Contains(table, "missing") {
		t.Errorf("the table is\n%s", table)
	}
	for args, want := range map[string]string{
		"images export go -o -":      "ctrbox images build go",
		"images import -":            "the archive cannot be read",
		"images import /nonexistent": "cannot read /nonexistent",
	} {
		output := bed.Run(strings.NewReader("no archive"), strings.Fields(args)...)
		if output.ExitCode != 1 || output.Stdout != "" || !strings.Contains(output.Stderr, want) {
			t.Errorf("%s: %+v, want %q", args, output, want)
		}
	}
}

// The host has the JavaScript image alone. That holds a Python, and all steps of TypeScript's image but the last.
func TestImagesOnAHostWithOnlyJavaScripts(t *testing.T) {
	bed := testbed.Private(t, []string{"javascript"})
	t.Run("an operator's own image", func(t *testing.T) { imagesCheckOwn(t, bed.With(t)) })
	t.Run("a call starts the build", func(t *testing.T) { imagesCheckBuildOnDemand(t, bed.With(t).Serve()) })
}

func imagesCheckOwn(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	var rows []struct{ Name, Ref string }
	if err := json.Unmarshal([]byte(bed.Must("images", "list", "--json")), &rows); err != nil {
		t.Fatal(err)
	}
	own := rows[slices.IndexFunc(rows, func(row struct{ Name, Ref string }) bool { return row.Name == "javascript" })].Ref
	server := bed.With(t, "CTRBOX_IMAGES_USE=python="+own).Serve()
	server.Create("s", "python")
	const code = "import getpass, os, shutil, socket\nopen(os.path.expanduser('~/x'), 'w').close()\n" +
		"print(getpass.getuser(), socket.gethostbyname(socket.gethostname()), shutil.which('npx'))"
	testbed.PrintsExactly("sandbox 127.0.0.1 /usr/local/bin/npx\n")(t, server.Run("python", code))
	testbed.PrintsExactly("sandbox 127.0.0.1 /usr/local/bin/npx\n")(t, server.Eval("s", code))
	server.Act("destroy", "s")
}

func imagesCheckBuildOnDemand(t *testing.T, server *testbed.Server) {
	t.Helper()
	state := func() string {
		var all struct {
			Environment struct {
				Images map[string]struct{ State string }
			}
		}
		server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, &all)
		return all.Environment.Images["typescript"].State
	}
	if got := state(); got != "missing" {
		t.Fatalf("after the handshake the image is %s", got)
	}
	args := testbed.Args{"language": "typescript", "code": "console.log(1)"}
	call := server.Send("tools/call", testbed.Args{"name": "sandbox_execute", "arguments": args, "_meta": testbed.Args{"progressToken": "p"}})
	server.Finish(call)
	testbed.PrintsExactly("1\n")(t, server.Execute(args))
	var progress strings.Builder
	for len(server.Other) > 0 {
		progress.Write((<-server.Other).Line)
	}
	testbed.Contains(t, progress.String(), "notifications/progress", "Bun")
	if got := state(); got != "ready" {
		t.Errorf("after the call the image is %s", got)
	}
}
