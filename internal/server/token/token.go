// Package token keeps the bearer tokens of the HTTP server. Only their hashes are stored: a token
// has 256 random bits, so a fast hash is enough.
package token

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
)

// format numbers the layout of tokens.json. The first release wrote a bare list of records, which is still read.
const format = 1

var nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// Token describes a bearer token, without its secret.
type Token struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"createdAt"`
	// Monitor reads the whole server's metrics, and can call no tool.
	Monitor bool `json:"monitor,omitempty"`
}

type record struct {
	Token
	SHA256 string `json:"sha256"`
}

// file is the content of tokens.json.
type file[Tokens any] struct {
	Format int    `json:"format"`
	Tokens Tokens `json:"tokens"`
}

// Store is the tokens of one state folder. Any number of processes share it, and see each change at once.
type Store struct {
	folder, path string
	// mounted, if set, is the folder that has the tokens in path's place.
	mounted string

	mu sync.Mutex
	// records is the content of the file that seen describes.
	seen    fs.FileInfo
	records []record
	readAt  time.Time
}

// NewStore returns the store that the settings name, without reading or creating anything.
func NewStore(settings *config.Config) *Store {
	return &Store{folder: settings.StateDir, path: filepath.Join(settings.StateDir, "tokens.json"), mounted: settings.Server.Tokens}
}

func hash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// The prefixes of secrets. E2B's SDKs accept no other than theirs.
const (
	UsualPrefix = "ctrbox_"
	E2BPrefix   = "e2b_"
)

// Add makes a token, and returns its secret, which is not stored.
func (s *Store) Add(ctx context.Context, name, prefix string, monitor bool) (string, error) {
	if !nameForm.MatchString(name) {
		return "", fault.New(fault.InvalidArgument, `%.80q cannot name a token; use up to 64 letters, digits and "._@-", such as "ci"`, name)
	}
	secret := prefix + state.RandomID(32)
	return secret, s.change(ctx, func(records []record) ([]record, error) {
		if slices.ContainsFunc(records, func(r record) bool { return r.Name == name }) {
			return nil, fault.New(fault.AlreadyExists, "there is a token %q already; choose another name, or revoke it first", name)
		}
		return append(records, record{Token{name, time.Now().UTC().Truncate(time.Second), monitor}, hash(secret)}), nil
	})
}

// Revoke removes a token.
func (s *Store) Revoke(ctx context.Context, name string) error {
	return s.change(ctx, func(records []record) ([]record, error) {
		i := slices.IndexFunc(records, func(r record) bool { return r.Name == name })
		if i < 0 {
			return nil, fault.New(fault.NotFound, "there is no token %.80q; see `ctrbox token list`", name)
		}
		return slices.Delete(records, i, i+1), nil
	})
}

// List returns the tokens, oldest first.
func (s *Store) List() ([]Token, error) {
	records, err := s.current()
	tokens := []Token{}
	for _, r := range records {
		tokens = append(tokens, r.Token)
	}
	return tokens, err
}

// Find returns the token that has this secret, or nil.
func (s *Store) Find(secret string) (*Token, error) {
	records, err := s.current()
	wanted := []byte(hash(secret))
	for _, r := range records {
		if subtle.ConstantTimeCompare([]byte(r.SHA256), wanted) == 1 {
			return &r.Token, nil
		}
	}
	return nil, err
}

// Derive returns a further secret of the named token, for one purpose. It is "" if there is no such token, so revoking that revokes them all.
func (s *Store) Derive(name, purpose string) (string, error) {
	records, err := s.current()
	for _, r := range records {
		if r.Name == name && !r.Monitor {
			mac := hmac.New(sha256.New, []byte(r.SHA256))
			mac.Write([]byte(purpose))
			return fmt.Sprintf("%x", mac.Sum(nil)), nil
		}
	}
	return "", err
}

// current reads the file only if it has changed.
func (s *Store) current() ([]record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mounted != "" {
		return s.currentMounted()
	}
	info, err := os.Stat(s.path)
	if err == nil && s.seen != nil && os.SameFile(info, s.seen) && info.ModTime().Equal(s.seen.ModTime()) && info.Size() == s.seen.Size() {
		return s.records, nil
	}
	records, err := s.read()
	// Inode numbers are reused and timestamps are coarse, so a new file could look like the one that replaces it. It is not cached.
	if s.seen = nil; err == nil && info != nil && time.Since(info.ModTime()).Abs() > 2*time.Second {
		s.seen, s.records = info, records
	}
	return records, err
}

func (s *Store) read() (records []record, _ error) {
	content, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stored file[json.RawMessage]
	if bytes.HasPrefix(bytes.TrimSpace(content), []byte("[")) {
		stored.Tokens = content
	} else if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if stored.Format > format {
		return nil, fault.New(fault.Unavailable, "%s has format %d, so a newer ctrbox wrote it; upgrade this one", s.path, stored.Format)
	}
	if err == nil {
		err = json.Unmarshal(stored.Tokens, &records)
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot read the tokens in %s (%v); restore the file, or delete it and add them again", s.path, err)
	}
	return records, nil
}

func (s *Store) change(ctx context.Context, alter func([]record) ([]record, error)) error {
	if s.mounted != "" {
		return fault.New(fault.InvalidArgument, "the tokens are the files in %s (server.tokens); change those, or on Kubernetes their Secret", s.mounted)
	}
	unwritable := func(err error) error {
		return fault.New(fault.Unavailable, "cannot store the tokens (%v); make room in the state folder", err)
	}
	if err := state.MakeFolder(s.folder); err != nil {
		return unwritable(err)
	}
	unlock, err := lock.File(filepath.Join(s.folder, "locks")).Lock(ctx, "tokens")
	if err != nil {
		return unwritable(err)
	}
	defer unlock()
	records, err := s.read()
	if err == nil {
		records, err = alter(records)
	}
	if err != nil {
		return err
	}
	content, err := json.MarshalIndent(file[[]record]{format, records}, "", "  ")
	if err == nil {
		err = state.WriteFile(s.path, content)
	}
	if err != nil {
		return unwritable(err)
	}
	return nil
}
