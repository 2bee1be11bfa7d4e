package mcp

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/server/jsonline"
)

const (
	// maxRemembered bounds an owner's lists of early cancellations and of ended requests.
	maxRemembered = 1024
	// maxLead is how long before the first byte of its request a cancellation may arrive.
	maxLead = 10 * time.Second
)

// requestKey stands for a request's Mcp-Session-Id, which may be empty, and its id. It is a hash, because the client chooses their lengths.
type requestKey uint64

var requestSeed = maphash.MakeSeed()

func keyOf(session string, id mcp.RequestId) requestKey {
	return requestKey(maphash.Comparable(requestSeed, [2]string{session, id.String()}))
}

// cancellations matches one owner's cancellations to their HTTP requests. Each has its own connection, so either can arrive first.
type cancellations struct {
	mu      sync.Mutex
	running map[requestKey][]*context.CancelCauseFunc
	early   []earlyCancellation
	// ended tells a late cancellation from an early one. Without it, a client that reuses an id would lose its next request.
	ended []requestKey
}

type earlyCancellation struct {
	key requestKey
	at  time.Time
}

// add registers a request that began to arrive at the given time, and cancels it if its cancellation was faster.
func (c *cancellations) add(key requestKey, began time.Time, cancel context.CancelCauseFunc) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[key] = append(c.running[key], &cancel)
	c.early = slices.DeleteFunc(c.early, func(early earlyCancellation) bool {
		if early.key == key && began.Sub(early.at) < maxLead {
			cancel(context.Canceled)
		}
		return early.key == key
	})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ended = remember(c.ended, key)
		c.running[key] = slices.DeleteFunc(c.running[key], func(other *context.CancelCauseFunc) bool { return other == &cancel })
		if len(c.running[key]) == 0 {
			delete(c.running, key)
		}
	}
}

// cancel acts on a message of the method notifications/cancelled. Clients that share a token and have
// no session may use the same id, so a cancellation that could mean several requests is ignored.
// It reports whether the request is known.
func (c *cancellations) cancel(session string, message []byte) bool {
	var params struct {
		RequestID mcp.RequestId `json:"requestId"`
	}
	if json.Unmarshal(jsonline.Member(message, "params"), &params) != nil {
		return true
	}
	key := keyOf(session, params.RequestID)
	c.mu.Lock()
	defer c.mu.Unlock()
	if meant := c.running[key]; len(meant) == 1 {
		(*meant[0])(context.Canceled)
	} else if len(meant) == 0 && !slices.Contains(c.ended, key) {
		c.early = remember(c.early, earlyCancellation{key, time.Now()})
		return false
	}
	return true
}

// remember appends to a list, and drops the oldest item of a full one.
func remember[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-maxRemembered):], item)
}
