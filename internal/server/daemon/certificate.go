package daemon

import (
	"crypto/tls"
	"sync"
	"time"
)

// rereadEvery is how soon a renewed certificate is served.
const rereadEvery = 10 * time.Second

// certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string

	mu     sync.Mutex
	pair   *tls.Certificate
	readAt time.Time
}

// current keeps the last good pair while the files do not make one, as when only one of them has been replaced.
func (c *certificate) current() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > rereadEvery {
		pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		if err == nil {
			c.pair = &pair
		} else if c.pair == nil {
			return nil, err
		}
		c.readAt = time.Now()
	}
	return c.pair, nil
}

func (c *certificate) covers(host string) bool {
	pair, err := c.current()
	return err == nil && pair.Leaf.VerifyHostname(host) == nil
}
