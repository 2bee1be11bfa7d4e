package audit

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"
	"time"
)

func writeSample(log *Log) {
	for _, event := range []Event{
		{ErrorMessage: "a", Type: ExecuteEnd, Owner: "ann", Duration: 10},
		{ErrorMessage: "b", Type: SecurityViolation, Owner: "ann", Severity: Critical, SessionID: "s"},
		{ErrorMessage: "c", Type: PoolAcquire},
		{ErrorMessage: "d", Type: ExecuteBlocked, Owner: "bob", Severity: Warn},
		{ErrorMessage: "e", Type: ExecuteEnd, Owner: "ann", Duration: 5, SessionID: "s"},
	} {
		check(log.Write(event))
	}
}

func TestQueries(t *testing.T) {
	for _, options := range []Options{{}, {MaxFileBytes: 1}} {
		dir := newFolder(t)
		log := open(t, dir, options)
		expectRecent(t, log, Query{}, "")
		writeSample(open(t, dir, options))
		expectRecent(t, log, Query{}, "a b c d e")
		expectRecent(t, log, Query{Count: 2}, "d e")
		expectRecent(t, log, Query{Owner: "ann", Count: 2}, "b e")
		expectRecent(t, log, Query{Owner: "eve"}, "")
		expectRecent(t, log, Query{Types: Violations()}, "b d")
		expectRecent(t, log, Query{Except: Housekeeping()}, "a b d e")
		expectRecent(t, log, Query{Severity: Error}, "b")
		expectRecent(t, log, Query{SessionID: "s"}, "b e")
		expectRecent(t, log, Query{SessionID: "s", Owner: "bob"}, "")
		expectRecent(t, log, Query{Since: must(log.Recent(Query{}))[3].Timestamp}, "d e")
		expectRecent(t, log, Query{Since: time.Now().Add(time.Hour)}, "")
		for _, q := range []Query{{Severity: "LOUD"}, {Count: -1}} {
			if _, err := log.Recent(q); err == nil {
				t.Errorf("%+v was accepted", q)
			}
		}
	}
}

func TestStatsWithAnyIndex(t *testing.T) {
	dir := newFolder(t)
	writer := open(t, dir, Options{MaxFileBytes: 1})
	check(os.MkdirAll(dir, 0o700))
	const old = `{"version":1,"timestamp":"2020-01-01T00:00:00Z","eventType":"FILE_READ","severity":"INFO","owner":"ann"}` + "\n"
	check(os.WriteFile(folder(dir).path(1), []byte(old), 0o600))
	writeSample(writer)
	check(writer.Close())
	want := Stats{
		TotalEvents: 4, LastHourEvents: 3, SecurityViolations: 1, AvgExecutionTime: 7.5,
		EventsByType:     map[Type]int{FileRead: 1, ExecuteEnd: 2, SecurityViolation: 1},
		EventsBySeverity: map[Severity]int{Info: 3, Critical: 1},
	}
	path := filepath.Join(dir, indexName)
	for _, index := range []string{string(must(os.ReadFile(path))), "", `{"owners":{"ann":null}}`, `{"end":{"segment":99}}`} {
		check(os.WriteFile(path, []byte(index), 0o600))
		log := open(t, dir, Options{})
		if got := must(log.Stats("ann")); !reflect.DeepEqual(got, want) {
			t.Errorf("index %.30q: got %+v, want %+v", index, got, want)
		}
		if all := must(log.Stats("")); all.TotalEvents != 6 || all.BlockedExecutions != 1 {
			t.Errorf("index %.30q: everyone has %+v", index, all)
		}
	}
}

// The segments between the first and the last two are made unreadable, so a query that touched them would fail.
func TestQueriesReadOnlyTheSegmentsThatMatter(t *testing.T) {
	dir := newFolder(t)
	writer := open(t, dir, small)
	writeSample(writer)
	for range 1000 {
		say(writer, "x")
	}
	check(writer.Close())
	files := segmentFiles(dir)
	for _, file := range files[1 : len(files)-2] {
		check(os.Remove(file))
		check(os.Symlink(file, file))
	}
	log := open(t, dir, small)
	if got := must(log.Stats("")).TotalEvents; got != 1005 {
		t.Errorf("counted %d events", got)
	}
	expectRecent(t, log, Query{Count: 3}, "x x x")
	expectRecent(t, log, Query{Types: Violations()}, "b d")
	expectRecent(t, log, Query{Owner: "ann"}, "a b e")
	expectRecent(t, log, Query{SessionID: "s"}, "b e")
	if _, err := log.Recent(Query{Count: 1000}); err == nil {
		t.Error("the segments can still be read, so this test shows nothing")
	}
}

func TestLinesSpanChunks(t *testing.T) {
	const count = 2000
	log := open(t, newFolder(t), Options{})
	for i := range count {
		say(log, strconv.Itoa(i))
	}
	events := must(log.Recent(Query{Count: count + 1}))
	if len(events) != count || events[0].ErrorMessage != "0" {
		t.Errorf("read %d events of %d", len(events), count)
	}
}

func TestFollowMissesNothingAcrossRotations(t *testing.T) {
	const last = 200
	dir := newFolder(t)
	writer := open(t, dir, small)
	say(writer, "too early")
	say(writer, "0")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next := 0
	check(open(t, dir, small).Follow(ctx, Query{Count: 1, Except: Housekeeping()}, func(event Event) {
		if event.ErrorMessage != strconv.Itoa(next) {
			t.Fatalf("got %v, want event %d", event, next)
		}
		for i := 1; next == 0 && i <= last; i++ {
			check(writer.Write(Event{Type: PoolRelease}))
			say(writer, strconv.Itoa(i))
		}
		if next++; next > last {
			cancel()
		}
	}))
	if next <= last {
		t.Errorf("saw %d events", next)
	}
}
