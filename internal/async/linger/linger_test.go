package linger

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type value struct{ closes atomic.Int32 }

func (t *value) Close() error {
	t.closes.Add(1)
	return nil
}

func TestOnlyWhatIsLeftIdleIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache[*value]
		var busy, idle, replaced, dropped value
		cache.Put("idle", &replaced)
		cache.Put("idle", &idle)
		cache.Put("dropped", &dropped)
		cache.Drop("dropped")
		for range 10 {
			cache.Put("busy", &busy)
			time.Sleep(period - time.Millisecond)
			if got, found := cache.Take("busy"); !found || got != &busy {
				t.Fatal("a value in steady use is gone")
			}
		}
		time.Sleep(3 * period)
		if _, found := cache.Take("idle"); found || busy.closes.Load() != 0 {
			t.Error("an idle value was kept, or a taken one closed")
		}
		for name, closed := range map[string]*value{"idle": &idle, "replaced": &replaced, "dropped": &dropped} {
			if closes := closed.closes.Load(); closes != 1 {
				t.Errorf("the %s value was closed %d times", name, closes)
			}
		}
	})
}
