//go:build e2e

package soak

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/state"
)

var (
	calls   = flag.Int("calls", 600, "how many calls to make")
	callers = flag.Int("callers", 32, "how many callers make them")
	until   = flag.Duration("until", time.Hour, "how long after its start the test stops making calls, also if they are fewer")
	seed    = flag.Uint64("seed", 0, "the seed; 0 picks one")
)

const (
	packageCount = 5
	// spareGoroutines covers the health checks and probes that may be under way. A leak grows with the calls.
	spareGoroutines = 4
	// spareDescriptors is the handle on containerd that the server has which started it last.
	spareDescriptors = 1
)

var started = time.Now()

func TestMain(m *testing.M) { testbed.Main(m) }

func TestSoak(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("seed %d (repeat with SOAKFLAGS=-seed=%[1]d)", *seed)
	registry := testbed.NewRegistry()
	defer registry.Close()
	for i := range victimPackage + 1 {
		registry.AddPython(testbed.Release{Name: packageName(i), Version: "1.0"})
	}
	bed := testbed.Private(t, []string{"python", "bash"}, append(registry.Env(),
		"CTRBOX_POOL_MIN=1", "CTRBOX_POOL_DISKS=1", "CTRBOX_POOL_IDLE=1s", "CTRBOX_POOL_CHECK_EVERY=500ms")...)

	// Counting goroutines ends a server, so the first two serve only to show where the counts begin.
	w := newWorld(t, bed)
	before := w.measure(nil)
	w = newWorld(t, bed)

	began := time.Now()
	w.server(0).Create(sharedSession, "bash")
	w.server(0).Create(victim, "python", testbed.WithPackages(packageName(victimPackage)))
	crowd := make([]*caller, *callers)
	var running sync.WaitGroup
	for i := range crowd {
		crowd[i] = newCaller(w, i)
		running.Go(crowd[i].run)
	}
	running.Go(w.keepDamaging)
	go func() {
		running.Wait()
		w.calmDown()
	}()
	w.wreak(rand.New(rand.NewPCG(*seed, 0)))
	t.Log(w.summary(time.Since(began)))
	if t.Failed() {
		return
	}
	if w.outcomes[right] <= w.made/2 {
		t.Fatal("too few calls succeeded for the run to show anything")
	}

	for _, c := range crowd {
		running.Go(c.finish)
	}
	running.Wait()
	checkSharedLog(w, crowd)
	if t.Failed() {
		return
	}
	after := w.measure(&before)
	t.Logf("before: %+v", before)
	t.Logf("after:  %+v", after)
	if after.goroutines > before.goroutines+spareGoroutines {
		t.Errorf("goroutines were left:\n%s\n%s", goroutinesOf(w.server(0)), goroutinesOf(w.server(1)))
	}
	bed.Must("sessions", "list")
	bed.Settles(nil)
}

// checkSharedLog finds each acknowledged append of every caller, once and whole.
func checkSharedLog(w *world, crowd []*caller) {
	log := w.server(0).Eval(sharedSession, "touch log; cat log", testbed.Args{"maxOutput": 256 << 10}).Stdout
	found := map[string]int{}
	for line := range strings.Lines(log) {
		found[line]++
	}
	for _, c := range crowd {
		for line, acknowledged := range c.appended {
			if found[line] > 1 || acknowledged && found[line] == 0 {
				w.t.Errorf("the shared log has %q %d times", line, found[line])
			}
			delete(found, line)
		}
	}
	if len(found) > 0 {
		w.t.Errorf("the shared log has lines that nobody wrote: %v", found)
	}
	w.server(0).Act("destroy", sharedSession)
}

// counts are those of two servers at rest. Descriptors and goroutines are of the one that has more.
type counts struct {
	objects                 map[string]int
	descriptors, goroutines int
}

// measure uses each server for everything once, waits until they are at rest or back at an earlier count, and ends them.
func (w *world) measure(earlier *counts) (now counts) {
	for i := range w.servers {
		server := w.server(i)
		server.Run("python", "1")
		server.Run("bash", "true")
		server.Create("measure", "python")
		server.Install("measure", packageName(0))
		server.Act("destroy", "measure")
	}
	w.bed.Must("sessions", "list") // It sweeps now what the servers would within a minute.
	var census testbed.Census
	atRest := func(last counts) bool {
		if earlier != nil {
			return maps.Equal(now.objects, earlier.objects) && now.descriptors <= earlier.descriptors+spareDescriptors
		}
		// Each server keeps a sandbox for each of two languages, and a disk.
		return now.objects["containers"] == 4 && now.objects["loops"] == 2 && maps.Equal(now.objects, last.objects) && now.descriptors == last.descriptors
	}
	for began, last := time.Now(), now; now.objects == nil || !atRest(last); {
		if time.Since(began) > testbed.Patience/2 {
			w.t.Fatalf("the counts went from %+v to %+v: %v", earlier, now, census)
		}
		time.Sleep(300 * time.Millisecond)
		census = w.bed.Census()
		last, now = now, counts{objects: census.Counts(), descriptors: max(descriptorsOf(w.server(0)), descriptorsOf(w.server(1)))}
	}
	for i := range w.servers {
		_ = w.server(i).Signal(syscall.SIGQUIT)
		now.goroutines = max(now.goroutines, len(goroutinesOf(w.server(i))))
	}
	if now.goroutines == 0 {
		w.t.Fatal("the servers did not list their goroutines")
	}
	return now
}

func descriptorsOf(server *testbed.Server) int {
	return len(state.Names(fmt.Sprintf("/proc/%d/fd", server.Process.Pid)))
}

var creator = regexp.MustCompile(`(?m)^created by (\S+)`)

// goroutinesOf names who started each goroutine of a server that SIGQUIT has ended. The runtime's own are left out.
func goroutinesOf(server *testbed.Server) (creators []string) {
	for _, match := range creator.FindAllStringSubmatch(server.Log(), -1) {
		if !strings.HasPrefix(match[1], "runtime.") {
			creators = append(creators, match[1])
		}
	}
	slices.Sort(creators)
	return creators
}
