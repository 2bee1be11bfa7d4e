package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// bench runs one group of measurements. It implements the part of testing.TB that package testbed uses.
type bench struct {
	testing.TB
	report    *report
	group     string
	scale     float64
	languages []string

	cleanups []func()
	failed   atomic.Bool
	serial   atomic.Int64
}

func (*bench) Helper()                         {}
func (*bench) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (b *bench) Failed() bool                  { return b.failed.Load() }
func (b *bench) Cleanup(undo func())           { b.cleanups = append(b.cleanups, undo) }
func (b *bench) Error(args ...any)             { b.Errorf("%s", fmt.Sprint(args...)) }
func (b *bench) Fatal(args ...any)             { b.Fatalf("%s", fmt.Sprint(args...)) }

func (b *bench) Errorf(format string, args ...any) {
	b.failed.Store(true)
	b.Logf(b.group+": "+format, args...)
}

func (b *bench) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

func (b *bench) TempDir() string {
	folder, err := os.MkdirTemp("/var/tmp", "ctrbox-bench-")
	b.check(err)
	b.check(os.Chmod(folder, 0o755))
	b.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func (b *bench) check(err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// run measures, cleans up, and reports whether all went well.
func (b *bench) run(measure func(*bench)) bool {
	finish := func(work func()) {
		var working sync.WaitGroup
		working.Go(work)
		working.Wait()
	}
	finish(func() { measure(b) })
	for len(b.cleanups) > 0 {
		last := b.cleanups[len(b.cleanups)-1]
		b.cleanups = b.cleanups[:len(b.cleanups)-1]
		finish(last)
	}
	return !b.Failed()
}

// times scales a number of samples.
func (b *bench) times(full int) int { return max(2, int(float64(full)*b.scale)) }

// next returns a new number for each program, so that no cache can answer a call.
func (b *bench) next() int { return int(b.serial.Add(1)) + 1000 }

// bed returns a bed with ctrbox's default settings, plus those given.
func (b *bench) bed(settings ...string) *testbed.Bed {
	return testbed.New(b, append([]string{"CTRBOX_POOL_MIN=", "CTRBOX_POOL_DISKS="}, settings...)...)
}

// serve starts a server, and waits until it has warmed up.
func serve(bed *testbed.Bed) *testbed.Server {
	server := bed.Serve()
	for last, now := -1, testbed.PoolStats(server).Total; now != last; last, now = now, testbed.PoolStats(server).Total {
		time.Sleep(time.Second)
	}
	return server
}

// settle waits until a server's scrubs have finished, so that they do not slow the next measurement.
func settle(server *testbed.Server) {
	for testbed.PoolStats(server).InUse > 0 {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Millisecond)
}

// refillTime is ample for a server to replace, or remove, one sandbox in the background.
const refillTime = 400 * time.Millisecond

// samples are times in milliseconds.
type samples []float64

func (s *samples) add(took time.Duration) { *s = append(*s, took.Seconds()*1000) }

func (s *samples) time(work func()) {
	began := time.Now()
	work()
	s.add(time.Since(began))
}

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(q*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.quantile(0.5) }

func (s samples) seconds() (total float64) {
	for _, took := range s {
		total += took / 1000
	}
	return total
}

func (s samples) mean() float64 { return 1000 / s.perSecond() }

func (s samples) perSecond() float64 { return float64(len(s)) / s.seconds() }
