package snapshots

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"ctrbox/internal/state"
)

// index is a folder with these files:
//
//	KEY.json      a layer's record, written after its snapshot and removed before it
//	KEY.uses      a byte for each use, so that its time is that of the last
//	HASH.pointer  the key for a request; its time is that of the last resolution
type index string

const (
	recordSuffix  = ".json"
	usesSuffix    = ".uses"
	pointerSuffix = ".pointer"
)

type record struct {
	Format int `json:"format"`
	Layer
}

var errNewerFormat = errors.New("a newer ctrbox wrote this layer")

func (i index) path(name, suffix string) string { return filepath.Join(string(i), name+suffix) }

// names lists the keys of the records, or the hashes of the pointers.
func (i index) names(suffix string) []string {
	var names []string
	for _, file := range state.Names(string(i)) {
		if name, ok := strings.CutSuffix(file, suffix); ok {
			names = append(names, name)
		}
	}
	return names
}

func (i index) layer(key string) (Layer, error) {
	text, err := os.ReadFile(i.path(key, recordSuffix))
	if err != nil {
		return Layer{}, err
	}
	var known record
	if err := json.Unmarshal(text, &known); err != nil {
		return Layer{}, err
	}
	if known.Format > format {
		return Layer{}, errNewerFormat
	}
	return known.Layer, nil
}

func (i index) add(layer Layer) error {
	text, err := json.Marshal(record{format, layer})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(i), 0o700); err != nil {
		return err
	}
	return state.WriteFile(i.path(layer.Key, recordSuffix), text)
}

func (i index) remove(key string) error {
	_ = os.Remove(i.path(key, usesSuffix))
	if err := os.Remove(i.path(key, recordSuffix)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// use counts one use of a layer. The count only guides eviction and statistics, so a failure is ignored.
func (i index) use(key string) {
	if file, err := os.OpenFile(i.path(key, usesSuffix), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write([]byte{0})
		_ = file.Close()
	}
}

func (i index) uses(layer Layer) (count int64, last time.Time) {
	info, err := os.Stat(i.path(layer.Key, usesSuffix))
	if err != nil {
		return 0, layer.Created
	}
	return info.Size(), info.ModTime().UTC()
}

func (i index) pointer(hash string) (key string, set time.Time, err error) {
	path := i.path(hash, pointerSuffix)
	info, err := os.Stat(path)
	if err != nil {
		return "", set, err
	}
	text, err := os.ReadFile(path)
	return string(text), info.ModTime(), err
}

func (i index) point(hash, key string) error {
	return state.WriteFile(i.path(hash, pointerSuffix), []byte(key))
}

func (i index) setPointerTime(hash string, set time.Time) {
	_ = os.Chtimes(i.path(hash, pointerSuffix), set, set)
}

// removeDanglingPointers removes the pointers to layers that are gone. A race with a build costs only a new resolution.
func (i index) removeDanglingPointers() {
	for _, hash := range i.names(pointerSuffix) {
		key, _, _ := i.pointer(hash)
		if _, err := os.Stat(i.path(key, recordSuffix)); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(i.path(hash, pointerSuffix))
		}
	}
}
