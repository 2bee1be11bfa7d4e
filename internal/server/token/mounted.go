package token

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

const (
	monitorSuffix = ".monitor"
	// minSecret refuses what could be guessed.
	minSecret = 32
	// mountedFor is how long a folder's tokens are used before it is read again.
	mountedFor = time.Second
)

// currentMounted reads a folder with one file for each token, as Kubernetes mounts a Secret. It needs mu held.
// A file that is no token is passed over, so that one mistake does not lock everybody out. The error names it.
func (s *Store) currentMounted() ([]record, error) {
	if time.Since(s.readAt) < mountedFor {
		return s.records, nil
	}
	entries, err := os.ReadDir(s.mounted)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot read the tokens (%v); correct server.tokens", err)
	}
	s.records, s.readAt = nil, time.Now()
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(s.mounted, entry.Name())
		content, _ := os.ReadFile(path)
		secret, _ := config.DecodeText(content)
		name, monitor := strings.CutSuffix(entry.Name(), monitorSuffix)
		if secret = strings.TrimSpace(secret); len(secret) < minSecret || strings.ContainsAny(secret, " \t\r\n") || !nameForm.MatchString(name) {
			err = fault.New(fault.InvalidArgument, "%s is no token; name it with letters, digits and \"._@-\", "+
				"and put one word of at least %d characters in it, such as `openssl rand -hex 32` prints", path, minSecret)
			continue
		}
		token := Token{Name: name, Monitor: monitor}
		if info, err := os.Stat(path); err == nil {
			token.CreatedAt = info.ModTime().UTC()
		}
		s.records = append(s.records, record{token, hash(secret)})
	}
	return s.records, err
}
