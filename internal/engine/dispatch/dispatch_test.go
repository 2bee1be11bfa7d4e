package dispatch

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// line submits requests that work until they are finished by name.
type line struct {
	*Dispatcher
	t *testing.T

	mu      sync.Mutex
	started []string
	errs    map[string]error
	gates   map[string]chan struct{}
}

func inLine(t *testing.T, limit int, test func(*line)) {
	synctest.Test(t, func(t *testing.T) {
		test(&line{Dispatcher: New(limit), t: t, errs: map[string]error{}, gates: map[string]chan struct{}{}})
	})
}

func (l *line) submitAs(ctx context.Context, caller api.Caller, name string, places ...Place) {
	gate := make(chan struct{})
	l.gates[name] = gate
	pending := Do(ctx, l.Dispatcher, caller, places, func() (any, error) {
		l.mu.Lock()
		l.started = append(l.started, name)
		l.mu.Unlock()
		await(ctx, gate)
		return nil, nil
	})
	go func() {
		_, err := pending()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.errs[name] = err
	}()
	synctest.Wait()
}

func (l *line) submit(name string, order Order) {
	l.submitAs(l.t.Context(), api.Caller{Owner: "ada"}, name, Place{"s", order})
}

// finish ends a request, and checks which have started by then.
func (l *line) finish(name, want string) {
	l.t.Helper()
	if name != "" {
		close(l.gates[name])
	}
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := strings.Join(slices.Sorted(slices.Values(l.started)), " "); got != want {
		l.t.Fatalf("after %q these have started: %s; want %s", name, got, want)
	}
}

func TestAQuickRequestWaitsForACreateButNotForCode(t *testing.T) {
	inLine(t, 10, func(l *line) {
		l.submit("create", Exclusive)
		l.submit("code1", Turn)
		l.submit("code2", Turn)
		l.submit("read", Quick)
		l.finish("", "create")
		l.finish("create", "code1 create read")
		l.finish("code1", "code1 code2 create read")
	})
}

func TestASlowQuickRequestDoesNotHoldUpAnInterruptForLong(t *testing.T) {
	inLine(t, 10, func(l *line) {
		l.submit("copy", Quick)
		l.submit("interrupt", Quick)
		l.finish("", "copy")
		time.Sleep(quickPatience)
		l.finish("", "copy interrupt")
	})
}

func TestOneThatGivesUpLetsNobodyOvertake(t *testing.T) {
	inLine(t, 10, func(l *line) {
		ctx, cancel := context.WithCancel(l.t.Context())
		l.submit("a", Turn)
		l.submitAs(ctx, api.Caller{Owner: "ada"}, "b", Place{"s", Turn})
		l.submit("c", Turn)
		cancel()
		l.finish("", "a")
		l.finish("a", "a c")
	})
}

func TestForksToEachOthersNamesDoNotDeadlock(t *testing.T) {
	inLine(t, 10, func(l *line) {
		l.submitAs(l.t.Context(), api.Caller{Owner: "ada"}, "there", Place{"s", Exclusive}, Place{"t", Target})
		l.submitAs(l.t.Context(), api.Caller{Owner: "ada"}, "back", Place{"t", Exclusive}, Place{"s", Target})
		l.finish("", "there")
		l.finish("there", "back there")
	})
}

func TestAFullQueueRefusesOnlyTheOwnerWhoFilledIt(t *testing.T) {
	inLine(t, 2, func(l *line) {
		for _, name := range []string{"a", "b", "c", "d"} {
			l.submit(name, Turn)
		}
		l.submitAs(l.t.Context(), api.Caller{Owner: "bob"}, "other", Place{"s", Turn})
		l.finish("", "a other")
		if !fault.Is(l.errs["d"], fault.Busy) || len(l.errs) != 1 {
			l.t.Errorf("got %v", l.errs)
		}
	})
}

func TestATurnIsAwaitedOnlyAsLongAsTheCallersPatience(t *testing.T) {
	inLine(t, 10, func(l *line) {
		l.submit("long", Turn)
		l.submitAs(l.t.Context(), api.Caller{Owner: "ada", Patience: time.Minute, Since: time.Now()}, "impatient", Place{"s", Turn})
		time.Sleep(time.Minute)
		l.finish("", "long")
		if !fault.Is(l.errs["impatient"], fault.Busy) {
			l.t.Errorf("got %v", l.errs)
		}
	})
}
