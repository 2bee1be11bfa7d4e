package outbox

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/state"
)

// ForTokens stores files for callers over HTTP, in a folder for each below the state folder. It deletes those older than keep, until ctx ends.
func ForTokens(ctx context.Context, service api.Service, stateDir string, keep time.Duration) *Service {
	store := tokens{stateDir, keep}
	go func() {
		for store.expire(); retry.Sleep(ctx, min(keep/2, time.Minute)); {
			store.expire()
		}
	}()
	return &Service{Service: service, store: store, reserved: map[string]int64{}}
}

type tokens struct {
	stateDir string
	keep     time.Duration
}

func (t tokens) folder() string {
	path, _ := filepath.Abs(t.stateDir)
	path, _ = filepath.EvalSymlinks(path)
	return filepath.Join(path, "outbox")
}

func (tokens) isNamed() bool { return false }

func (t tokens) open(owner string, _ api.HandoverTerms) (*box, error) {
	if _, err := os.Stat(t.stateDir); err != nil {
		return nil, err
	}
	remedy := "wait until earlier files expire (server.files_for), or have the operator raise server.files_size"
	return &box{path: filepath.Join(t.folder(), state.Digest(16, owner)), as: asSelf, remedy: remedy}, nil
}

func (tokens) describe(_ *box, name string, file *api.HandedFile) {
	file.URI = (&url.URL{Scheme: "ctrbox", Host: "outbox", Path: "/" + name}).String()
}

func (t tokens) find(owner, uri string) (*box, string) {
	address, err := url.Parse(uri)
	if err != nil || address.Scheme != "ctrbox" {
		return nil, ""
	}
	b, _ := t.open(owner, api.HandoverTerms{})
	return b, strings.TrimPrefix(address.Path, "/")
}

func (t tokens) expire() {
	if _, err := os.Stat(t.stateDir); err != nil {
		return
	}
	for _, owner := range state.Names(t.folder()) {
		for _, name := range state.Names(filepath.Join(t.folder(), owner)) {
			handover := filepath.Join(t.folder(), owner, name)
			if info, err := os.Lstat(handover); err == nil && time.Since(info.ModTime()) > t.keep {
				_ = os.RemoveAll(handover)
			}
		}
	}
}
