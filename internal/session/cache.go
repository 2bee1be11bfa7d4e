package session

import (
	"context"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	generationSlots = 512
	// saveDelay is how long a use may wait before it is written to the record.
	saveDelay = time.Second
)

// cache keeps containerd off the path of a call. A shared file holds a number for each key, which
// whoever is about to change a record replaces. Keys that share a slot only cause a needless read.
type cache struct {
	generations *os.File

	mu      sync.Mutex
	records map[string]cached
	// unsaved holds, by session id, the uses that no record shows yet.
	unsaved map[string]time.Time
	saver   *time.Timer
}

type cached struct {
	record     Record
	generation uint64
}

func openCache(folder string) (*cache, error) {
	file, err := os.OpenFile(filepath.Join(folder, "generations"), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		// Without this, a full disk would keep the very sessions from being destroyed that fill it.
		_ = unix.Fallocate(int(file.Fd()), 0, 0, generationSlots*8)
	}
	return &cache{generations: file, records: map[string]cached{}, unsaved: map[string]time.Time{}}, err
}

func slot(key string) int64 {
	number, _ := strconv.ParseInt(key[:4], 16, 64)
	return number % generationSlots * 8
}

func (c *cache) generation(key string) uint64 {
	var number [8]byte
	_, _ = c.generations.ReadAt(number[:], slot(key))
	return binary.LittleEndian.Uint64(number[:])
}

// invalidate needs the record's lock held.
func (c *cache) invalidate(key string) error {
	c.forget(key)
	_, err := c.generations.WriteAt(binary.LittleEndian.AppendUint64(nil, rand.Uint64()), slot(key))
	return err
}

// put needs the record's lock held.
func (c *cache) put(record *Record) {
	generation := c.generation(record.key())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records[record.key()] = cached{record: *record, generation: generation}
}

func (c *cache) get(key string) *Record {
	generation := c.generation(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.records[key]; ok && known.generation == generation {
		return &known.record
	}
	return nil
}

func (c *cache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.records, key)
}

// keepOnly drops the sessions that other servers have destroyed.
func (c *cache) keepOnly(keys map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.records, func(key string, _ cached) bool { return !keys[key] })
}

// addUnsaved brings a record up to date with this server's uses.
func (c *cache) addUnsaved(record *Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	record.usedAt(c.unsaved[record.ID])
}

// touch notes a use. The record follows soon, off the caller's path.
func (m *Manager) touch(s *Session) {
	c := m.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsaved[s.ID] = time.Now()
	s.usedAt(c.unsaved[s.ID])
	if c.saver == nil {
		c.saver = time.AfterFunc(saveDelay, func() { m.saveUses(context.Background()) })
	}
}

func (m *Manager) saveUses(ctx context.Context) {
	c := m.cache
	m.saving.Lock()
	defer m.saving.Unlock()
	c.mu.Lock()
	if c.saver != nil {
		c.saver.Stop()
		c.saver = nil
	}
	uses := maps.Clone(c.unsaved)
	c.mu.Unlock()

	for id, when := range uses {
		if m.saveUse(ctx, id, when) != nil {
			continue // It stays unsaved, for the next use or sweep to try again.
		}
		c.mu.Lock()
		if c.unsaved[id].Equal(when) {
			delete(c.unsaved, id)
		}
		c.mu.Unlock()
	}
}

// saveUse leaves other servers' caches alone: they read the record again before they take a session for expired.
func (m *Manager) saveUse(ctx context.Context, id string, when time.Time) error {
	key := (&Record{ID: id}).key()
	unlock, err := m.Dir.Try(m.lockName("record", key))
	if err != nil {
		return err
	}
	defer unlock()
	record, err := m.Store.read(ctx, key)
	if err != nil || record == nil || record.ID != id || record.Destroying || record.isKept() || record.InTransit {
		return err
	}
	record.usedAt(when)
	if err := m.Store.update(ctx, record); err != nil {
		return err
	}
	m.cache.put(record)
	return nil
}
