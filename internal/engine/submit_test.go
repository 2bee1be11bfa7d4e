package engine

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
)

func TestARequestIsCheckedBeforeAnythingIsTouched(t *testing.T) {
	settings := &config.Config{StateDir: filepath.Join(t.TempDir(), "state"), Limits: config.Limits{Code: 10}}
	e, err := New(settings, zap.NewNop(), api.OneCall)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	ada := api.Caller{Owner: "ada"}
	for _, c := range []struct {
		caller  api.Caller
		request any
		want    string
	}{
		{api.Caller{}, api.InspectRequest{}, "blocked: the request has no owner"},
		{ada, "text", "invalid_argument: string is not a request"},
		{ada, api.ExecuteRequest{Code: "print('too long')"}, "too_large"},
		{ada, api.SessionRequest{Action: "get", Name: "a/b"}, "cannot name a session"},
		{ada, api.SessionRequest{Action: "get", Name: "s", Network: []string{"example.org"}}, "only create and fork"},
		{ada, api.CacheRequest{Evict: &stored.Keep{}}, "only root may evict"},
		{ada, api.AuditRequest{Query: audit.Query{Owner: "bob"}}, "only root may read"},
	} {
		if _, err := e.Submit(t.Context(), c.caller, c.request)(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c.request, err)
		}
	}
	if _, err := os.Stat(settings.StateDir); err == nil {
		t.Error("a refused request made the state folder")
	}
}

func TestEverySessionActionOnOfferIsImplemented(t *testing.T) {
	offered := slices.DeleteFunc(api.Choices(api.SessionRequest{}, "Action"), func(action string) bool { return action == "list" })
	if implemented := slices.Sorted(maps.Keys(sessionActions)); !slices.Equal(implemented, slices.Sorted(slices.Values(offered))) {
		t.Errorf("the schema offers %v, and the engine has %v", offered, implemented)
	}
}
