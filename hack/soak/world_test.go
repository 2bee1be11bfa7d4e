//go:build e2e

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

const (
	// mishapEvery is the number of answers between two kills.
	mishapEvery = 75
	// A call that takes longer than hangAfter hangs.
	hangAfter = 2 * time.Minute

	right      = "answered"
	serverDied = "cut off by a kill"
)

// world is the servers, and what has been done to them.
type world struct {
	t   *testing.T
	bed *testbed.Bed
	// due brings the number of the call at which a kill is due.
	due chan int

	mu      sync.Mutex
	servers [2]*testbed.Server
	// killed holds the servers, and the ids of the sandboxes, that the test has killed.
	killed map[any]bool
	made   int
	// calm is set once nothing more is killed.
	calm        bool
	lastKill    time.Time
	slowest     time.Duration
	slowestCall string
	outcomes    map[string]int
	mishaps     map[string]int
}

func newWorld(t *testing.T, bed *testbed.Bed) *world {
	return &world{
		t: t, bed: bed, due: make(chan int, 1), servers: [2]*testbed.Server{bed.Serve(), bed.Serve()},
		killed: map[any]bool{}, outcomes: map[string]int{}, mishaps: map[string]int{},
	}
}

func (w *world) server(i int) *testbed.Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.servers[i]
}

func (w *world) wasKilled(victim any) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.killed[victim]
}

func (w *world) doom(kind string, victim any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.killed[victim] = true
	w.mishaps[kind]++
	w.lastKill = time.Now()
}

func (w *world) count(outcome string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcomes[outcome]++
}

func (w *world) sinceKill() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.lastKill)
}

// over reports that enough calls were made.
func (w *world) over() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.made >= *calls || time.Since(started) > *until || w.t.Failed()
}

// calmDown ends wreak.
func (w *world) calmDown() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calm = true
	close(w.due)
}

// wreak kills something whenever that is due, each sort once before any comes again.
func (w *world) wreak(random *rand.Rand) {
	var order []int
	for call := range w.due {
		if len(order) == 0 {
			order = random.Perm(3)
		}
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		switch pick := random.IntN(1 << 20); order[0] {
		case 0:
			// The second server lives through the last two thirds, so that its leaks would add up.
			if call > *calls/3 {
				pick = 0
			}
			w.killServer(pick % 2)
		case 1:
			w.killShims(pick)
		default:
			w.doom("containerd", nil)
			w.bed.End(syscall.SIGKILL, w.bed.ContainerdPID())
		}
		order = order[1:]
	}
}

func (w *world) killServer(i int) {
	next, victim := w.bed.Serve(), w.server(i)
	w.doom("servers", victim)
	w.mu.Lock()
	w.servers[i] = next
	w.mu.Unlock()
	victim.Kill()
}

// killShims kills a few, since most belong to sandboxes that are idle.
func (w *world) killShims(pick int) {
	shims := w.bed.Shims()
	ids := slices.Sorted(maps.Keys(shims))
	for i := range min(3, len(ids)) {
		id := ids[(pick+i*len(ids)/3)%len(ids)]
		w.doom("shims", id)
		w.bed.End(syscall.SIGKILL, shims[id])
	}
}

// call makes one call. It returns false for one that failed as a kill allows, and may or may not have taken effect.
func (w *world) call(server *testbed.Server, tool string, args testbed.Args) (mcpclient.Reply, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), hangAfter)
	defer cancel()
	began := time.Now()
	reply, err := server.Call(ctx, tool, args)
	outcome, text := right, reply.Text()
	switch code, reason, _ := strings.Cut(text, ": "); {
	case errors.Is(err, mcpclient.ErrClosed) && w.wasKilled(server):
		outcome = serverDied
	case err != nil:
		w.t.Errorf("%s %v hangs, or its server crashed: %v", tool, args, err)
		outcome = "no answer"
	case reply.IsError && (code == "unavailable" || code == "busy"):
		if !strings.Contains(reason, "; ") || strings.Contains(reason, "rpc") || strings.Contains(reason, "unexpected error") {
			w.t.Errorf("%s %v is refused without a cause and a remedy: %s", tool, args, text)
		}
		outcome = code
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.made++
	w.outcomes[outcome]++
	// Failures do not count towards the next kill, or on a slow machine each kill would bring on the next.
	if outcome == right && w.outcomes[right]%mishapEvery == 0 && w.made < *calls && !w.calm {
		select {
		case w.due <- w.made:
		default:
		}
	}
	if took := time.Since(began); took > w.slowest {
		w.slowest, w.slowestCall = took, fmt.Sprintf("%s %.200s: %.200s", tool, fmt.Sprint(args), text)
	}
	return reply, outcome == right
}

func (w *world) summary(took time.Duration) string {
	return fmt.Sprintf("%d calls from %d callers in %v, the slowest in %v (%s)\noutcomes: %v\nkilled: %v",
		w.made, *callers, took.Round(time.Second), w.slowest.Round(time.Millisecond), w.slowestCall, w.outcomes, w.mishaps)
}
