// Package api defines ctrbox's requests and results, independent of any transport. The MCP tools and the
// command line both send them to a Service.
//
// The JSON names of requests and results are the tools' parameters and fields, so they must stay compatible.
// Their "help" and "enum" tags become the tools' schemas. A field tagged json:"-" is not offered to models.
// Its "cbor" tag says whether a relay carries it, and so whether a daemon's callers can set it. With relay:"replicas" only
// another replica can. Streams are always carried.
package api

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
)

// ErrDetached is the cause of a context's end when the caller has gone without cancelling.
// A session's code then goes on, for a later call to collect.
var ErrDetached = errors.New("the caller has gone")

// ErrNoStream refuses a request that makes sense only with a reader or a writer.
var ErrNoStream = fault.New(fault.InvalidArgument, "the request lacks its stream; use the ctrbox command")

// RootOwner is the owner of what is done by the host's root.
const RootOwner = "root"

// UserOwner is the owner of what a user does through a daemon's socket. Each kind of owner has a prefix, so no two collide.
func UserOwner(uid uint32) string {
	if uid == 0 {
		return RootOwner
	}
	return "uid:" + strconv.FormatUint(uint64(uid), 10)
}

// TokenOwner is the owner of what is done with the named token.
func TokenOwner(name string) string { return "token:" + name }

// IsTokenOwner reports whether an owner is the holder of a token.
func IsTokenOwner(owner string) bool { return strings.HasPrefix(owner, TokenOwner("")) }

// Caller says who asks, and how to keep them informed.
type Caller struct {
	// Owner is whom sessions and events belong to. The engine refuses an empty one.
	Owner string
	// User, if set, is the host's user behind a daemon's socket. Nothing may be opened for them that they could not open.
	// Root and a token's holder have none.
	User *User
	// Admin sees every owner's sessions and events.
	Admin bool
	// Patience, if set, is how long the caller waits for a build or a queue. After it the answer is busy.
	Patience time.Duration
	// Since is when the request came in, and so when Patience began to run. The engine fills in a zero one.
	Since time.Time
	// Progress, if set, hears of each step of long work.
	Progress func(step string)
}

var errOutOfPatience = errors.New("the caller's patience has run out")

// NeedAdmin refuses anybody but an admin what concerns all of the host's callers.
func (c Caller) NeedAdmin(doing string) error {
	if c.Admin {
		return nil
	}
	return fault.New(fault.Blocked, "only root may %s; run this command with sudo", doing)
}

// Remaining is what is left of the caller's Patience.
func (c Caller) Remaining() time.Duration { return c.Patience - time.Since(c.Since) }

// Elapsed is the time since the request came in, in milliseconds.
func (c Caller) Elapsed() float64 { return Milliseconds(time.Since(c.Since)) }

// Patient returns a context for waiting. It ends when the caller's Patience does, but allows at least the given time.
func (c Caller) Patient(ctx context.Context, least time.Duration) (context.Context, context.CancelFunc) {
	if c.Patience == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, max(c.Remaining(), least), errOutOfPatience)
}

// OutOfPatience reports whether a context from Patient has ended for that reason.
func OutOfPatience(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errOutOfPatience) }

// AwaitJob waits for a shared job while the caller's patience lasts. After that the answer is busy, and names the step reached.
func AwaitJob[T any](ctx context.Context, caller Caller, what string, wait func(ctx context.Context, progress func(string)) (T, error)) (T, error) {
	waiting, cancel := caller.Patient(ctx, 0)
	defer cancel()
	reached := ""
	result, err := wait(waiting, func(step string) {
		reached = " (" + step + ")"
		if caller.Progress != nil {
			caller.Progress(step)
		}
	})
	if errors.Is(err, context.DeadlineExceeded) && OutOfPatience(waiting) {
		err = fault.New(fault.Busy, "still %s%s; that goes on, so repeat this call to wait for it", what, reached)
	}
	return result, err
}

// User is a process's identity, as the kernel gave it. A session's record stores it under these fields' names.
type User struct {
	UID, GID uint32
	// Groups are the supplementary group ids.
	Groups []uint32
}

// Choices returns the values that the "enum" tag allows for the named field of a request.
func Choices(request any, field string) []string {
	tagged, _ := reflect.TypeOf(request).FieldByName(field)
	return strings.Split(tagged.Tag.Get("enum"), ",")
}

// Image is a picture for the caller to see.
type Image struct {
	MIMEType string `json:"mimeType"`
	Base64   string `json:"data"`
}

// Milliseconds returns a duration as results give it, to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Timestamp returns a time as results give it.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
