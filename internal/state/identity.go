package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/oci"
)

const (
	format = 1
	// firstCandidateID lies above the ranges that useradd and systemd hand out.
	firstCandidateID = 0x7000_0000
	lastCandidateID  = 0x7ff0_0000
)

// identity is the content of state.json.
type identity struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	FirstID uint32 `json:"firstId"`
}

func (d *Dir) identity() (identity, error) {
	var known identity
	unlock, err := d.Lock(context.Background(), "identity")
	if err != nil {
		return known, err
	}
	defer unlock()

	path := filepath.Join(d.Path, "state.json")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newIdentity(path)
	}
	if err != nil {
		return known, err
	}
	if err := json.Unmarshal(content, &known); err != nil || known.ID == "" || known.FirstID == 0 {
		return known, fault.Wrap(err, fault.Unavailable, "%s is damaged; restore it from a backup, or choose another state folder", path)
	}
	if known.Format > format {
		return known, fault.New(fault.Unavailable, "the state folder %s was written by a newer ctrbox; upgrade this one", d.Path)
	}
	return known, nil
}

func newIdentity(path string) (identity, error) {
	fresh := identity{Format: format, ID: RandomID(6), FirstID: firstCandidateID}
	for rangeInUse(fresh.FirstID) {
		if fresh.FirstID += oci.IDCount; fresh.FirstID > lastCandidateID {
			return fresh, fault.New(fault.Unavailable,
				"no range of %d ids is free for sandboxes; narrow the ranges in /etc/subuid and /etc/subgid", oci.IDCount)
		}
	}
	content, err := json.Marshal(fresh)
	if err != nil {
		return fresh, err
	}
	return fresh, WriteFile(path, content)
}

// rangeInUse reports whether a user, a group or a subordinate range lies in the range from first.
func rangeInUse(first uint32) bool {
	for file, idField := range map[string]int{"/etc/passwd": 2, "/etc/group": 2, "/etc/subuid": 1, "/etc/subgid": 1} {
		content, _ := os.ReadFile(file)
		for line := range strings.Lines(string(content)) {
			fields := strings.Split(line, ":")
			if len(fields) < 3 {
				continue
			}
			start, count := int64(-1), int64(1)
			_, _ = fmt.Sscan(fields[idField], &start)
			if idField == 1 {
				_, _ = fmt.Sscan(fields[2], &count)
			}
			if start < int64(first)+oci.IDCount && int64(first) < start+count {
				return true
			}
		}
	}
	return false
}
