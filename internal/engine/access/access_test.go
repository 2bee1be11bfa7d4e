package access

import (
	"slices"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/sandboxtest"
)

func newOffers() (Offers, *sandboxtest.Events) {
	recorded := new(sandboxtest.Events)
	return Offers{Events: recorded, Settings: &config.Config{
		Mounts:  []config.Mount{{Path: "/data"}, {Path: "/ada", Writable: true, Owners: []string{"ada"}}},
		Network: config.Network{Hosts: []string{"*.example.org"}},
	}}, recorded
}

func TestWhatIsOnOfferIsGrantedInItsCleanForm(t *testing.T) {
	offers, _ := newOffers()
	caller := api.Caller{Owner: "ada", User: &api.User{UID: 7}}
	got, err := offers.Check(caller, []api.Mount{{Source: "/ada/x/../work/", Writable: true}}, []string{"HTTPS://Api.example.org/v1", "api.example.org"})
	want := sandbox.Mount{Source: "/ada/work", Target: "work", Writable: true}
	if err != nil || !slices.Equal(got.Mounts, []sandbox.Mount{want}) || !slices.Equal(got.Hosts, []string{"api.example.org"}) || got.User != caller.User {
		t.Errorf("got %+v: %v", got, err)
	}
}

func TestAnythingElseIsRefusedAndRecorded(t *testing.T) {
	for _, c := range []struct {
		mounts []api.Mount
		hosts  []string
	}{
		{mounts: []api.Mount{{Source: "/data/../etc"}}},
		{mounts: []api.Mount{{Source: "/data", Writable: true}}},
		{mounts: []api.Mount{{Source: "/ada"}}},
		{hosts: []string{"example.org"}},
	} {
		offers, recorded := newOffers()
		_, err := offers.Check(api.Caller{Owner: "bob"}, c.mounts, c.hosts)
		if !fault.Is(err, fault.Blocked) || len(*recorded) != 1 || (*recorded)[0].Owner != "bob" || (*recorded)[0].Type != audit.SecurityViolation {
			t.Errorf("%+v: got %v, and the events %+v", c, err, *recorded)
		}
	}
}

func TestOffersAreAppliedAgainToWhatASessionHas(t *testing.T) {
	offers, _ := newOffers()
	needs := sandbox.Needs{Who: audit.Subject{Owner: "bob"}, Access: sandbox.Access{Mounts: []sandbox.Mount{{Source: "/data"}, {Source: "/ada"}}}}
	if err := offers.Withdrawn(needs); !fault.Is(err, fault.Blocked) {
		t.Errorf("a folder that is not on offer gave %v", err)
	}
	if needs.Mounts[1].Absent = "gone"; offers.Withdrawn(needs) != nil {
		t.Error("a folder that is not mounted counts as withdrawn")
	}
	if got := offers.StillOffered(sandbox.Access{Hosts: []string{"example.com", "a.example.org"}}).Hosts; !slices.Equal(got, []string{"a.example.org"}) {
		t.Errorf("got %v", got)
	}
}
