//go:build e2e

package packages

import (
	"encoding/json"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

func TestImageUpdateMovesOnlySessionsWithoutPackages(t *testing.T) {
	registry := testbed.NewRegistry()
	t.Cleanup(registry.Close)
	registry.AddPython(testbed.Release{Name: "a", Version: "1.0"})
	registry.AddPython(testbed.Release{Name: "b", Version: "1.0"})
	// The update itself needs the real registries, so only the server gets the mock.
	host := testbed.Private(t, []string{"python"})
	bed := host.With(t, append(registry.Env(), "CTRBOX_POOL_MIN=1")...)
	server := bed.Serve()
	// Each build writes this file anew.
	const whichImage = "import os; print(os.stat('/etc/pip.conf').st_mtime)"
	old := server.Run("python", whichImage).Stdout
	server.Create("packages", "python", testbed.WithPackages("a"))
	server.Create("plain", "python")
	for _, name := range []string{"packages", "plain"} {
		server.Eval(name, "k = 1; open('kept', 'w').close()")
	}

	began := time.Now()
	if output, err := host.Command("images", "update").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var rows []struct{ BuiltAt time.Time }
	if err := json.Unmarshal([]byte(bed.Must("images", "list", "--json")), &rows); err != nil || rows[0].BuiltAt.Before(began) || !rows[1].BuiltAt.IsZero() {
		t.Errorf("want only Python's image built anew, got %+v (%v)", rows, err)
	}
	updated := server.Run("python", whichImage).Stdout
	if updated == old || updated == "" {
		t.Errorf("a running server's one-shot printed %q, and before the update %q", updated, old)
	}
	for _, name := range []string{"packages", "plain"} {
		testbed.PrintsExactly(old+"1\n")(t, server.Eval(name, whichImage+"; print(k)"))
	}

	server = testbed.RebootSessions(t, bed, server)
	bed.Must("cache", "clear")
	testbed.PrintsExactly(updated)(t, server.Eval("plain", whichImage+"; open('kept').close()"))
	server.Install("packages", "b")
	testbed.PrintsExactly(old)(t, server.Eval("packages", whichImage+"; import a, b; open('kept').close()"))
}
