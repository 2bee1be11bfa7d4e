// Package linger keeps connections and descriptors open between uses that follow one another closely.
package linger

import (
	"io"
	"sync"
	"time"
)

// period is how long an idle thing is kept, at the least. After twice as long it is closed.
const period = 2 * time.Second

// Shelf holds one idle thing for each key. Its zero value is ready, and safe for concurrent use.
type Shelf[T io.Closer] struct {
	mu sync.Mutex
	// Each round closes the older things, and ages the newer ones.
	newer, older map[string]T
	roundDue     bool
}

// Take hands over the thing that waits under a key, if there is one.
func (s *Shelf[T]) Take(key string) (T, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(key)
}

func (s *Shelf[T]) take(key string) (T, bool) {
	thing, found := s.newer[key]
	if !found {
		thing, found = s.older[key]
	}
	delete(s.newer, key)
	delete(s.older, key)
	return thing, found
}

// Put leaves a thing for the next Take, and closes any other that has its key.
func (s *Shelf[T]) Put(key string, thing T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, found := s.take(key); found {
		_ = other.Close()
	}
	if s.newer == nil {
		s.newer = map[string]T{}
	}
	s.newer[key] = thing
	if !s.roundDue {
		s.roundDue = true
		time.AfterFunc(period, s.round)
	}
}

// Drop closes the thing that waits under a key, if there is one.
func (s *Shelf[T]) Drop(key string) {
	if thing, found := s.Take(key); found {
		_ = thing.Close()
	}
}

func (s *Shelf[T]) round() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, thing := range s.older {
		_ = thing.Close()
	}
	s.older, s.newer = s.newer, nil
	if s.roundDue = len(s.older) > 0; s.roundDue {
		time.AfterFunc(period, s.round)
	}
}
