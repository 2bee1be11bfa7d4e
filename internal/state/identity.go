package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/lock"
	"ctrbox/oci"
)

const (
	format = 1
	// firstCandidateID lies above the ranges that useradd and systemd hand out.
	firstCandidateID = 0x7000_0000
	lastCandidateID  = 0x7ff0_0000
)

// ErrLostIdentity is the cause of Open's failure if state.json is damaged, or is missing from a folder that is in use. See RestoreIdentity.
var ErrLostIdentity = errors.New("state.json is lost")

// identity is the content of state.json.
type identity struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	FirstID uint32 `json:"firstId"`
}

var idForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// identity reads state.json, or writes a new folder's. A replacement that is not zero is written in place of a lost one.
func (d *Dir) identity(replacement identity) (identity, error) {
	var known identity
	unlock, err := d.Lock(context.Background(), "identity")
	if err != nil {
		return known, err
	}
	defer unlock()

	path := filepath.Join(d.Path, "state.json")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && len(Names(filepath.Join(d.Path, "disks")))+len(Names(filepath.Join(d.Run, "sandboxes"))) == 0 {
		return writeIdentity(path, replacement)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return known, err
	}
	unreadable := json.Unmarshal(content, &known) != nil || !idForm.MatchString(known.ID) || known.FirstID < firstCandidateID
	if known.Format > format {
		return known, fault.New(fault.Unavailable, "the state folder %s was written by a newer ctrbox; upgrade this one", d.Path)
	}
	switch {
	case !unreadable:
		return known, nil
	case replacement.Format != 0:
		return writeIdentity(path, replacement)
	}
	return known, fault.Wrap(ErrLostIdentity, fault.Unavailable, "%s is missing or damaged; run `ctrbox sessions`, which rebuilds it", path)
}

// RestoreIdentity writes a lost state.json again, unless another process has done so. An empty id, or a firstID of 0, is chosen anew.
func RestoreIdentity(path, run, id string, firstID uint32) error {
	_, err := (&Dir{File: lock.File(filepath.Join(path, "locks")), Path: path, Run: run}).identity(identity{format, id, firstID})
	return err
}

func writeIdentity(path string, known identity) (identity, error) {
	fresh := identity{Format: format, ID: cmp.Or(known.ID, RandomID(6)), FirstID: cmp.Or(known.FirstID, firstCandidateID)}
	for known.FirstID == 0 && rangeInUse(fresh.FirstID) {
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
