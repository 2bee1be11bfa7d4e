package provision

import (
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// usageLasts is how long after its last use new servers warm a language.
	usageLasts = 7 * 24 * time.Hour
	markEvery  = time.Hour
)

// usage is what the host's users have called lately, as one empty file for each runtime, and one for its sessions.
// Losing it only makes a first call slower.
type usage struct {
	folder string
	marked sync.Map
}

func (u *usage) path(runtime string, session bool) string {
	if session {
		runtime += "-sessions"
	}
	return filepath.Join(u.folder, runtime)
}

func (u *usage) mark(runtime string, session bool) {
	path := u.path(runtime, session)
	if last, ok := u.marked.Load(path); ok && time.Since(last.(time.Time)) < markEvery {
		return
	}
	u.marked.Store(path, time.Now())
	_ = os.Mkdir(u.folder, 0o700)
	_ = os.WriteFile(path, nil, 0o600)
}

func (u *usage) has(runtime string, session bool) bool {
	info, err := os.Stat(u.path(runtime, session))
	return err == nil && time.Since(info.ModTime()) < usageLasts
}
