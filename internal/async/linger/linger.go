// Package linger keeps connections and descriptors open between uses that follow one another closely.
package linger

import (
	"io"
	"sync"
	"time"
)

// period is how long an idle value is kept, at the least. After twice as long it is closed.
const period = 2 * time.Second

// Cache holds one idle value for each key. Its zero value is ready, and safe for concurrent use.
type Cache[T io.Closer] struct {
	mu sync.Mutex
	// Once in each period, expire closes the values in older, and moves those in newer there.
	newer, older map[string]T
	timerSet     bool
}

// Take hands over the value that waits under a key, if there is one.
func (c *Cache[T]) Take(key string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.take(key)
}

func (c *Cache[T]) take(key string) (T, bool) {
	value, found := c.newer[key]
	if !found {
		value, found = c.older[key]
	}
	delete(c.newer, key)
	delete(c.older, key)
	return value, found
}

// Put leaves a value for the next Take, and closes any other that has its key.
func (c *Cache[T]) Put(key string, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other, found := c.take(key); found {
		_ = other.Close()
	}
	if c.newer == nil {
		c.newer = map[string]T{}
	}
	c.newer[key] = value
	if !c.timerSet {
		c.timerSet = true
		time.AfterFunc(period, c.expire)
	}
}

// Drop closes the value that waits under a key, if there is one.
func (c *Cache[T]) Drop(key string) {
	if value, found := c.Take(key); found {
		_ = value.Close()
	}
}

func (c *Cache[T]) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, value := range c.older {
		_ = value.Close()
	}
	c.older, c.newer = c.newer, nil
	if c.timerSet = len(c.older) > 0; c.timerSet {
		time.AfterFunc(period, c.expire)
	}
}
