package api

import (
	"context"
	"errors"
	"time"

	"ctrbox/internal/api/fault"
)

var errOutOfPatience = errors.New("the caller's patience has run out")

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
