//go:build e2e

// Package multi tests sessions that run several languages.
package multi

import (
	"sync"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var buildImage = sync.OnceValue(func() error { return testbed.BuildImages("multi") })

// newBed has the image with every language, and a registry with a package in each ecosystem.
func newBed(t *testing.T, settings ...string) (*testbed.Bed, *testbed.Registry) {
	bed, registry := testbed.NewWithRegistry(t, settings...)
	if err := buildImage(); err != nil {
		t.Fatal(err)
	}
	registry.AddNpm(testbed.Release{Name: "left", Version: "1.0.0"})
	registry.AddGo(testbed.Release{Name: "example.org/mock", Version: "v1.0.0"})
	registry.PublishCrate("rusty", "1.0.0")
	return bed.With(t, registry.CargoMirror(t)), registry
}

// step is code, what it shows, and whether its reply says stateLost.
type step struct {
	language, code, want string
	lost                 bool
}

func eval(server *testbed.Server, session, language, code string) mcpclient.Execution {
	server.T.Helper()
	return server.Eval(session, code, testbed.Args{"language": language, "timeout": 120_000})
}

func run(t *testing.T, server *testbed.Server, session string, steps ...step) {
	t.Helper()
	for _, s := range steps {
		if ran := eval(server, session, s.language, s.code); ran.ExitCode != 0 || ran.Stdout+ran.Result != s.want || ran.StateLost != s.lost {
			t.Fatalf("%+v gave %s", s, ran.Text())
		}
	}
}

func install(server *testbed.Server, session, manager string, packages ...string) (result testbed.Installation) {
	server.T.Helper()
	server.Do("sandbox_install", testbed.Args{"session": session, "manager": manager, "packages": packages}, &result)
	return result
}
