package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/server/jsonline"
)

// anonymous holds the HTTP requests under way that came with no Mcp-Session-Id. Clients that share
// a token may use the same request id, so a cancellation counts only if it can mean one request.
type anonymous struct {
	mu       sync.Mutex
	requests map[anonymousKey][]*context.CancelCauseFunc
}

type anonymousKey struct{ owner, id string }

func (a *anonymous) add(owner string, id mcp.RequestId, cancel context.CancelCauseFunc) (remove func()) {
	key := anonymousKey{owner, id.String()}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests[key] = append(a.requests[key], &cancel)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.requests[key] = slices.DeleteFunc(a.requests[key], func(other *context.CancelCauseFunc) bool { return other == &cancel })
		if len(a.requests[key]) == 0 {
			delete(a.requests, key)
		}
	}
}

// cancel acts on a message of the method notifications/cancelled.
func (a *anonymous) cancel(owner string, message []byte) {
	var params struct {
		RequestID mcp.RequestId `json:"requestId"`
	}
	if json.Unmarshal(jsonline.Member(message, "params"), &params) != nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if meant := a.requests[anonymousKey{owner, params.RequestID.String()}]; len(meant) == 1 {
		(*meant[0])(context.Canceled)
	}
}
