package provision

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"

	"ctrbox/images"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/engine/events"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// fakeLayers builds any request into a layer named "new". It has one named "old".
type fakeLayers struct {
	asked   []snapshots.Request
	failure error
}

func (l *fakeLayers) Ensure(_ context.Context, request snapshots.Request, _ func(string)) (*snapshots.Hold, error) {
	l.asked = append(l.asked, request)
	return &snapshots.Hold{Layer: snapshots.Layer{Key: "new", Snapshot: "new root"}}, l.failure
}

func (l *fakeLayers) Open(context.Context, string) (*snapshots.Hold, error) {
	return &snapshots.Hold{Layer: snapshots.Layer{Key: "old", Resolved: []snapshots.Package{{Name: "six", Version: "1.0"}}}}, nil
}

// add adds packages to a Python sandbox that has six, and returns the events that this wrote.
func add(t *testing.T, layers *fakeLayers, manager string, specs ...string) (*Addition, []audit.Event, error) {
	log, err := audit.Open(t.TempDir(), audit.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	settings := &config.Config{Limits: config.Limits{Packages: 2}, Audit: config.Audit{Enabled: true}}
	recorder := events.NewRecorder(settings, zap.NewNop(), func() (*audit.Log, error) { return log, nil })
	p := &Provider{Options: Options{Settings: settings, Layers: layers, Events: recorder}}
	set := sandbox.Packages{Image: images.Image{Snapshot: "image"}, Language: sandbox.Installed{Specs: []string{"six"}, Layer: "old"}}
	added, err := p.AddPackages(t.Context(), api.Caller{}, sandbox.Needs{Runtime: "python", Packages: set}, Wanted{Manager: manager, Specs: specs})
	written, _ := log.Recent(audit.Query{})
	return added, written, err
}

func TestAddingAPackageHoldsTheVersionsOfTheOthers(t *testing.T) {
	layers := &fakeLayers{}
	added, written, err := add(t, layers, "PIP", "idna")
	if err != nil || !added.Changed || added.Set.Language.Layer != "new" || len(added.Set.Language.Specs) != 2 || added.Set.Root() != "image" {
		t.Fatalf("got %+v: %v", added, err)
	}
	if len(layers.asked[0].Held) != 1 || len(written) != 1 || written[0].Details["layer"] != "new" {
		t.Errorf("the request was %+v, and the events %+v", layers.asked, written)
	}
}

func TestAddingWhatIsThereBuildsNothing(t *testing.T) {
	layers := &fakeLayers{}
	if added, _, err := add(t, layers, "", "six"); err != nil || added.Changed || len(layers.asked) > 0 {
		t.Errorf("got %+v after %d builds: %v", added, len(layers.asked), err)
	}
}

func TestSystemPackagesChangeTheRootAndKeepTheLanguagesLayer(t *testing.T) {
	if added, _, err := add(t, &fakeLayers{}, "apt", "jq"); err != nil || added.Set.Root() != "new root" || added.Set.Language.Layer != "old" {
		t.Errorf("got %+v: %v", added, err)
	}
}

func TestOnlyAnInstallWithAnOutcomeIsRecorded(t *testing.T) {
	for code, want := range map[fault.Code]int{fault.Busy: 0, fault.Blocked: 1, fault.InstallFailed: 1} {
		if _, written, err := add(t, &fakeLayers{failure: fault.New(code, "no")}, "", "idna"); !fault.Is(err, code) || len(written) != want {
			t.Errorf("%s: got %v, and %+v", code, err, written)
		}
	}
}

func TestAURLsPasswordIsNotRecorded(t *testing.T) {
	if _, written, err := add(t, &fakeLayers{}, "", "https://ada:secret@example.org/x.whl"); err == nil || strings.Contains(fmt.Sprint(written), "secret") {
		t.Errorf("got %v, and %+v", err, written)
	}
}

func TestWhichSessionsHaveToMove(t *testing.T) {
	p := &Provider{Options: Options{Settings: &config.Config{}}}
	python, early := runtimes.Find("python"), sandbox.Packages{Image: images.Image{Snapshot: "of the first release"}}
	if !p.Runs(sandbox.Needs{Runtime: "go"}, python) || p.Runs(sandbox.Needs{Runtime: "go", Packages: early}, python) {
		t.Error("only today's images are sure to have Python")
	}
	if !p.Runs(sandbox.Needs{Runtime: "ml", Packages: early}, python) || p.Runs(sandbox.Needs{Runtime: "javascript"}, runtimes.Find("typescript")) {
		t.Error("a session runs what its image has")
	}
	p.Settings.Images.Use = map[string]string{"go": "theirs"}
	if p.CanMove(sandbox.Needs{Runtime: "go"}) || !p.CanMove(sandbox.Needs{Runtime: "rust"}) {
		t.Error("a session must not leave the operator's image")
	}
	if p.Settings.Images.Use["multi"] = "theirs too"; !p.CanMove(sandbox.Needs{Runtime: "go"}) {
		t.Error("a session may move to the operator's image")
	}
}
