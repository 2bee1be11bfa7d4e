//go:build e2e

package multi

import (
	"slices"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestEachEcosystemsPackagesLastWithTheSession(t *testing.T) {
	bed, _ := newBed(t)
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	server.Act("checkpoint", "s", testbed.Args{"checkpoint": "early"})
	if !install(server, "s", "npm", "left").StateLost || install(server, "s", "go", "example.org/mock").StateLost {
		t.Error("only the first install should restart the session")
	}
	testbed.Contains(t, bed.Must("sessions", "install", "s", "--manager", "cargo", "rusty"), "1.0.0")
	fork := server.Act("fork", "s", testbed.Args{"to": "fork"})
	if !slices.Equal(fork.Packages, []string{"a", "cargo:rusty", "go:example.org/mock", "npm:left"}) {
		t.Errorf("the fork has %v", fork.Packages)
	}
	// Python's layer has moved as it was, and a session needs each of the four.
	if bed.Must("cache", "clear"); len(bed.Layers()) != 4 {
		t.Errorf("the cache has %+v", bed.Layers())
	}
	run(t, server, "fork",
		step{"bash", "a", "1.0\n", false},
		step{"javascript", "console.log(require('left').version)", "1.0.0\n", false},
		step{"typescript", "import { version } from 'left'; console.log(version)", "1.0.0\n", false},
		step{"go", "import \"example.org/mock\"\nfmt.Print(mock.Version)", "v1.0.0", false},
		step{"rust", `print!("{}", rusty::VERSION);`, "1.0.0", false},
	)
	testbed.HasNote(t, eval(server, "fork", "bash", `node -e 'require("right")'`), `"packages": ["right"], "manager": "npm"`)
	if restored := server.Act("restore", "s", testbed.Args{"checkpoint": "early"}); restored.Multi || len(restored.Packages) != 1 {
		t.Errorf("got %+v", restored)
	}
}

func TestAMoveInstallsAgainWhatTheOldImageBuilt(t *testing.T) {
	bed, registry := newBed(t)
	server := bed.Serve()
	server.Create("s", "javascript", testbed.WithPackages("left"))
	install(server, "s", "apt", "sl")
	registry.AddNpm(testbed.Release{Name: "left", Version: "2.0.0"})
	ran := server.Eval("s", "import \"example.org/mock\"\nfmt.Print(mock.Version)",
		testbed.Args{"language": "go", "timeout": 120_000}, testbed.WithPackages("example.org/mock"))
	if ran.Stdout != "v1.0.0" || !ran.StateLost {
		t.Errorf("got %s", ran.Text())
	}
	run(t, server, "s", step{"", "console.log(require('left').version)", "1.0.0\n", false}, step{"bash", "test -x /usr/games/sl", "", false})
}
