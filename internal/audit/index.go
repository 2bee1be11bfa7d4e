package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const indexName = "index.json"

// index summarises every event before End.
type index struct {
	Version int                    `json:"version"`
	End     position               `json:"end"`
	Owners  map[string]*ownerIndex `json:"owners"`
	// Sessions gives the segments in which each session appears.
	Sessions map[string]spans `json:"sessions"`
}

type ownerIndex struct {
	Kinds []*kind `json:"kinds"`
	// Minutes counts recent events by Unix minute.
	Minutes map[int64]int `json:"minutes"`
}

// kind totals one owner's events of one type and severity.
type kind struct {
	Type     Type     `json:"type"`
	Severity Severity `json:"severity"`
	Count    int      `json:"count"`
	Duration float64  `json:"duration"`
	Segments spans    `json:"segments"`
}

// spans is a set of segments, as ascending runs from a first to a last.
type spans [][2]int

func (s spans) with(segment int) spans {
	if last := len(s) - 1; last >= 0 && s[last][1] >= segment-1 {
		s[last][1] = segment
		return s
	}
	return append(s, [2]int{segment, segment})
}

func (s spans) has(segment int) bool {
	at, _ := slices.BinarySearchFunc(s, segment, func(run [2]int, segment int) int { return run[1] - segment })
	return at < len(s) && s[at][0] <= segment
}

func (s spans) from(segment int) spans {
	return slices.DeleteFunc(s, func(run [2]int) bool { return run[1] < segment })
}

func newIndex() *index {
	return &index{Version: Version, Owners: map[string]*ownerIndex{}, Sessions: map[string]spans{}}
}

func (x *index) add(event Event) {
	owner := x.Owners[event.Owner]
	if owner == nil {
		owner = &ownerIndex{Minutes: map[int64]int{}}
		x.Owners[event.Owner] = owner
	}
	at := slices.IndexFunc(owner.Kinds, func(k *kind) bool { return k.Type == event.Type && k.Severity == event.Severity })
	if at < 0 {
		at = len(owner.Kinds)
		owner.Kinds = append(owner.Kinds, &kind{Type: event.Type, Severity: event.Severity})
	}
	k := owner.Kinds[at]
	k.Count++
	k.Duration += event.Duration
	k.Segments = k.Segments.with(x.End.Segment)
	owner.Minutes[minute(event.Timestamp)]++
	if event.SessionID != "" {
		x.Sessions[event.SessionID] = x.Sessions[event.SessionID].with(x.End.Segment)
	}
}

func minute(t time.Time) int64 { return t.Unix() / int64(time.Minute/time.Second) }

// trim forgets where pruned events were, and the minutes before the last hour. Totals stay.
func (x *index) trim(oldest int) {
	hourAgo := minute(time.Now().Add(-time.Hour))
	for _, owner := range x.Owners {
		maps.DeleteFunc(owner.Minutes, func(at int64, _ int) bool { return at < hourAgo })
		for _, k := range owner.Kinds {
			k.Segments = k.Segments.from(oldest)
		}
	}
	for id, segments := range x.Sessions {
		if x.Sessions[id] = segments.from(oldest); len(x.Sessions[id]) == 0 {
			delete(x.Sessions, id)
		}
	}
}

// refresh brings l.index up to the end of the log. The caller holds indexMu.
func (l *Log) refresh() error {
	// The process that rotated the log has saved an index, which saves this one from reading the events.
	if l.index == nil || l.folder.hasSegment(l.index.End.Segment+1) || !l.folder.hasSegment(l.index.End.Segment) {
		if saved := l.folder.loadIndex(); l.index == nil || saved.End.Segment > l.index.End.Segment {
			l.index = saved
		}
	}
	segments, err := l.folder.segments()
	if err != nil {
		return fmt.Errorf("read the audit log: %w", err)
	}
	if l.folder.wasTruncated(l.index.End, segments) {
		l.index = newIndex()
	}
	began := l.index.End.Segment
	if err := l.folder.forward(&l.index.End, segments, l.index.add); err != nil {
		return fmt.Errorf("read the audit log: %w", err)
	}
	if l.index.End.Segment > began {
		l.index.trim(segments[0])
		_ = l.folder.saveIndex(l.index) // Without it the next process reads more, and answers the same.
	}
	return nil
}

// loadIndex returns the saved index, or an empty one in place of any that is missing or damaged.
func (f folder) loadIndex() *index {
	saved := newIndex()
	data, err := os.ReadFile(filepath.Join(string(f), indexName))
	if err != nil || json.Unmarshal(data, saved) != nil || !saved.isValid() {
		return newIndex()
	}
	return saved
}

func (x *index) isValid() bool {
	for _, owner := range x.Owners {
		if owner == nil || owner.Minutes == nil || slices.Contains(owner.Kinds, nil) {
			return false
		}
	}
	return x.Version == Version && x.Owners != nil && x.Sessions != nil && x.End.Offset >= 0
}

// saveIndex replaces the saved index, unless another process is doing so. One scratch name means that a crash leaves no litter.
func (f folder) saveIndex(x *index) error {
	data, err := json.Marshal(x)
	if err != nil {
		return err
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	path := filepath.Join(string(f), indexName)
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = os.WriteFile(path+".new", data, openMode)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	return errors.Join(err, dir.Close())
}
