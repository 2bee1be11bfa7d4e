package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// auditEvent spells the fields out again, so that renaming one fails the tests.
type auditEvent struct {
	Version                                        int
	Timestamp                                      time.Time
	EventID, EventType, Severity, Owner            string
	Language, SessionID, ContainerID, ErrorMessage string
	Success                                        bool
	Duration                                       float64
	Details                                        map[string]any
}

func auditSegments(bed *testbed.Bed) []string {
	segments, _ := filepath.Glob(filepath.Join(bed.StateDir, "audit", "audit-*.jsonl"))
	return segments
}

// auditText returns the log's whole lines. A writer may be in the middle of one more.
func auditText(bed *testbed.Bed) string {
	var all strings.Builder
	for _, segment := range auditSegments(bed) {
		content, _ := os.ReadFile(segment)
		all.Write(content)
	}
	return all.String()[:strings.LastIndexByte(all.String(), '\n')+1]
}

func auditDecode(t testing.TB, lines string) (events []auditEvent) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var event auditEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%v in the line %q", err, line)
		}
		events = append(events, event)
	}
	return events
}

// auditLogged reads the events of one type from the log's files.
func auditLogged(bed *testbed.Bed, kind string) []auditEvent {
	bed.T.Helper()
	return slices.DeleteFunc(auditDecode(bed.T, auditText(bed)), func(event auditEvent) bool { return event.EventType != kind })
}

func auditLatest(bed *testbed.Bed, kind string) auditEvent {
	bed.T.Helper()
	events := auditLogged(bed, kind)
	if len(events) == 0 {
		bed.T.Fatalf("the log has no %s", kind)
	}
	return events[len(events)-1]
}

// auditAsk calls sandbox_security for events or violations.
func auditAsk(server *testbed.Server, args testbed.Args) []auditEvent {
	server.T.Helper()
	var result struct{ Events []auditEvent }
	server.Do("sandbox_security", args, &result)
	return result.Events
}

func auditTypes(events []auditEvent) string {
	kinds := make([]string, len(events))
	for i, event := range events {
		kinds[i] = event.EventType
	}
	return strings.Join(kinds, " ")
}
