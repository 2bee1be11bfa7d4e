package linger

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type thing struct{ closes atomic.Int32 }

func (t *thing) Close() error {
	t.closes.Add(1)
	return nil
}

func TestOnlyWhatIsLeftIdleIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shelf Shelf[*thing]
		var busy, idle, replaced, dropped thing
		shelf.Put("idle", &replaced)
		shelf.Put("idle", &idle)
		shelf.Put("dropped", &dropped)
		shelf.Drop("dropped")
		for range 10 {
			shelf.Put("busy", &busy)
			time.Sleep(period - time.Millisecond)
			if got, found := shelf.Take("busy"); !found || got != &busy {
				t.Fatal("a thing in steady use is gone")
			}
		}
		time.Sleep(3 * period)
		if _, found := shelf.Take("idle"); found || busy.closes.Load() != 0 {
			t.Error("an idle thing was kept, or a taken one closed")
		}
		for name, closed := range map[string]*thing{"idle": &idle, "replaced": &replaced, "dropped": &dropped} {
			if closes := closed.closes.Load(); closes != 1 {
				t.Errorf("the %s thing was closed %d times", name, closes)
			}
		}
	})
}
