package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// AuditEvent repeats the product's type on purpose, so that renaming a field there fails the tests.
type AuditEvent struct {
	Version                                        int
	Timestamp                                      time.Time
	EventID, EventType, Severity, Owner            string
	Language, SessionID, ContainerID, ErrorMessage string
	Success                                        bool
	Duration                                       float64
	Details                                        map[string]any
}

// AuditSegments lists the files of the bed's audit log.
func AuditSegments(bed *Bed) []string {
	segments, _ := filepath.Glob(filepath.Join(bed.StateDir, "audit", "audit-*.jsonl"))
	return segments
}

// AuditText returns the log's whole lines. A writer may be in the middle of one more.
func AuditText(bed *Bed) string {
	var all strings.Builder
	for _, segment := range AuditSegments(bed) {
		content, _ := os.ReadFile(segment)
		all.Write(content)
	}
	return all.String()[:strings.LastIndexByte(all.String(), '\n')+1]
}

// DecodeEvents parses lines of the audit log.
func DecodeEvents(t testing.TB, lines string) (events []AuditEvent) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var event AuditEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%v in the line %q", err, line)
		}
		events = append(events, event)
	}
	return events
}

// LoggedEvents reads the events of one type from the log's files.
func LoggedEvents(bed *Bed, kind string) []AuditEvent {
	bed.T.Helper()
	return slices.DeleteFunc(DecodeEvents(bed.T, AuditText(bed)), func(event AuditEvent) bool { return event.EventType != kind })
}

// LatestEvent returns the last event of one type, which must exist.
func LatestEvent(bed *Bed, kind string) AuditEvent {
	bed.T.Helper()
	events := LoggedEvents(bed, kind)
	if len(events) == 0 {
		bed.T.Fatalf("the log has no %s", kind)
	}
	return events[len(events)-1]
}

// AskEvents calls sandbox_security for events or violations.
func AskEvents(server *Server, args Args) []AuditEvent {
	server.T.Helper()
	var result struct{ Events []AuditEvent }
	server.Do("sandbox_security", args, &result)
	return result.Events
}

// EventTypes joins the events' types with spaces.
func EventTypes(events []AuditEvent) string {
	kinds := make([]string, len(events))
	for i, event := range events {
		kinds[i] = event.EventType
	}
	return strings.Join(kinds, " ")
}
