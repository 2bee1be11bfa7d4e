package audit

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	folderVariable = "CTRBOX_TEST_AUDIT_FOLDER"
	// A test server writes from several goroutines.
	serverWriters, writerEvents = 4, 100
)

var small = Options{MaxFileBytes: 8 << 10}

func TestMain(m *testing.M) {
	dir := os.Getenv(folderVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	log := must(Open(dir, small))
	var writers sync.WaitGroup
	for range serverWriters {
		writers.Go(func() {
			for i := range writerEvents {
				check(log.Write(Event{Type: FileRead, Owner: os.Args[1], ErrorMessage: strings.Repeat("x", i)}))
			}
		})
	}
	writers.Wait()
	check(log.Close())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func newFolder(t *testing.T) string { return filepath.Join(t.TempDir(), "audit") }

func open(t *testing.T, dir string, options Options) *Log {
	log := must(Open(dir, options))
	t.Cleanup(func() { check(log.Close()) })
	return log
}

// say writes an event that messages can tell from others.
func say(log *Log, message string) { check(log.Write(Event{Type: FileRead, ErrorMessage: message})) }

func messages(events []Event) string {
	var all []string
	for _, event := range events {
		all = append(all, event.ErrorMessage)
	}
	return strings.Join(all, " ")
}

func expectRecent(t *testing.T, log *Log, q Query, want string) {
	t.Helper()
	if got := messages(must(log.Recent(q))); got != want {
		t.Errorf("%+v: got %q, want %q", q, got, want)
	}
}

func segmentFiles(dir string) []string { return must(filepath.Glob(filepath.Join(dir, "*.jsonl"))) }

func TestFormat(t *testing.T) {
	dir := newFolder(t)
	check(open(t, dir, Options{}).Write(Event{
		Type: ExecuteEnd, Success: true, Owner: "o", Language: "go", SessionID: "s", ContainerID: "c", Duration: 1.5, ErrorMessage: "e",
	}))
	var got map[string]any
	check(json.Unmarshal(must(os.ReadFile(segmentFiles(dir)[0])), &got))
	if stamp := got["timestamp"].(string); must(time.Parse(time.RFC3339, stamp)).Location() != time.UTC || got["eventId"] == "" {
		t.Errorf("bad time or id: %v", got)
	}
	delete(got, "timestamp")
	delete(got, "eventId")
	const want = `{"containerId":"c","details":{},"duration":1.5,"errorMessage":"e","eventType":"EXECUTE_END",` +
		`"language":"go","owner":"o","sessionId":"s","severity":"INFO","success":true,"version":1}`
	if text := string(must(json.Marshal(got))); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestServersShareARotatingPrivateLog(t *testing.T) {
	const servers = 3
	dir := newFolder(t)
	var running sync.WaitGroup
	for i := range servers {
		running.Go(func() {
			cmd := exec.Command(must(os.Executable()), strconv.Itoa(i))
			cmd.Env = append(os.Environ(), folderVariable+"="+dir)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
	running.Wait()

	ids := map[string]bool{}
	for _, file := range segmentFiles(dir) {
		content := must(os.ReadFile(file))
		if int64(len(content)) > small.MaxFileBytes {
			t.Errorf("%s has %d bytes", file, len(content))
		}
		for line := range bytes.Lines(content) {
			event, ok := decode(line)
			if !ok {
				t.Fatalf("torn line %q", line)
			}
			ids[event.ID] = true
		}
	}
	for _, path := range append(must(filepath.Glob(filepath.Join(dir, "*"))), dir) {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
	const each = serverWriters * writerEvents
	log := open(t, dir, small)
	for what, got := range map[string]int{
		"lines": len(ids), "total": must(log.Stats("")).TotalEvents, "recent": len(must(log.Recent(Query{Count: 1 << 20}))),
	} {
		if got != servers*each {
			t.Errorf("%s: %d events, want %d", what, got, servers*each)
		}
	}
	if got := must(log.Stats("1")).TotalEvents; got != each {
		t.Errorf("one server has %d events, want %d", got, each)
	}
}

func TestTornLineSpoilsNoOther(t *testing.T) {
	dir := newFolder(t)
	log := open(t, dir, Options{})
	say(log, "before")
	crashed := must(os.OpenFile(segmentFiles(dir)[0], os.O_WRONLY|os.O_APPEND, 0))
	must(crashed.WriteString(`{"version":1,"errorMessage":"to`))
	check(crashed.Close())
	expectRecent(t, log, Query{}, "before")
	say(log, "after")
	expectRecent(t, log, Query{}, "before after")
}

func TestTextCannotForgeOrEscape(t *testing.T) {
	const hostile = "\"}\n{\"version\":1,\"eventType\":\"FILE_DELETE\"}\r\x1b[2J\x7f\u009b\u202e\u2028\U000e0001 żółw"
	dir := newFolder(t)
	log := open(t, dir, Options{})
	check(log.Write(Event{
		Type: FileRead, Owner: hostile, SessionID: hostile, ErrorMessage: hostile,
		Details: map[string]any{hostile: hostile, "list": []string{hostile, "\x9b"}},
	}))
	events := must(log.Recent(Query{}))
	if len(events) != 1 || events[0].ErrorMessage != hostile || events[0].Details[hostile] != hostile {
		t.Fatalf("read back %v", events)
	}
	file := strings.TrimSuffix(string(must(os.ReadFile(segmentFiles(dir)[0]))), "\n")
	for _, text := range []string{file, events[0].String(), string(must(events[0].JSON()))} {
		if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) || !strings.Contains(text, "żółw") {
			t.Errorf("unsafe or unreadable: %q", text)
		}
	}
}

func TestString(t *testing.T) {
	event := Event{
		Timestamp: time.Unix(0, 0), Type: FileWrite, Severity: Info, Success: true, Owner: "me", Duration: 2.5,
		Details: map[string]any{"path": "a owner=root", "size": 4194304.0},
	}
	const want = `1970-01-01T00:00:00.000Z INFO FILE_WRITE ok owner=me duration=2.5ms path="a owner=root" size=4194304`
	if got := event.String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestHugeEventsAreCutAndKept(t *testing.T) {
	dir, huge := newFolder(t), strings.Repeat("€", 1<<16)
	log := open(t, dir, Options{})
	check(log.Write(Event{Type: FileRead, ErrorMessage: huge, Details: map[string]any{"path": huge, "size": 1}}))
	check(log.Write(Event{Type: FileRead, Details: map[string]any{huge: 1}}))
	events := must(log.Recent(Query{}))
	if len(events) != 2 || events[0].Details["size"] != 1.0 || events[0].Details["truncated"] != true || events[1].Details["truncated"] != true {
		t.Errorf("read back %v", events)
	}
	if size := must(os.Stat(segmentFiles(dir)[0])).Size(); size > maxEventBytes {
		t.Errorf("the log has %d bytes", size)
	}
}

func TestOldEventsArePrunedFromAQuietLog(t *testing.T) {
	dir := newFolder(t)
	log := open(t, dir, Options{MaxAge: 72 * time.Hour})
	for _, age := range []int{100, 50} {
		say(log, strconv.Itoa(age))
		log.background.Wait()
		files := segmentFiles(dir)
		check(os.Chtimes(files[len(files)-1], time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}
	say(log, "now")
	log.background.Wait()
	expectRecent(t, log, Query{}, "50 now")
	later := open(t, dir, Options{MaxAge: time.Hour})
	expectRecent(t, later, Query{}, "now")
	if got := must(later.Stats("")).TotalEvents; got != 3 {
		t.Errorf("pruning left a total of %d", got)
	}
}

func TestFailureIsReturnedAndPasses(t *testing.T) {
	dir := newFolder(t)
	log := open(t, dir, small)
	for range 100 {
		say(log, "old")
	}
	log.background.Wait()
	check(os.Rename(dir, dir+".away"))
	check(os.WriteFile(dir, nil, 0o600))
	for _, l := range []*Log{log, open(t, dir, small)} {
		if err := l.Write(Event{Type: FileRead}); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("got %v, want an error that names the folder", err)
		}
	}
	check(os.Remove(dir))
	say(log, "new")
	expectRecent(t, log, Query{}, "new")
}

func TestStoppedWriterHangsNoOther(t *testing.T) {
	dir := newFolder(t)
	log := open(t, dir, Options{})
	say(log, "before")
	stopped := must(os.Open(segmentFiles(dir)[0]))
	check(unix.Flock(int(stopped.Fd()), unix.LOCK_EX))
	if err := log.Write(Event{Type: FileRead}); err == nil || !strings.Contains(err.Error(), "lock") {
		t.Errorf("got %v", err)
	}
	check(stopped.Close())
	say(log, "after")
	expectRecent(t, log, Query{}, "before after")
}

func BenchmarkWrite(b *testing.B) {
	log := must(Open(b.TempDir(), Options{}))
	event := Event{Type: ExecuteStart, Owner: "local", Language: "python", Details: map[string]any{"codeHash": strings.Repeat("0", 64), "codeLength": 8}}
	for b.Loop() {
		check(log.Write(event))
	}
	check(log.Close())
}
