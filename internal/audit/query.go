package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"ctrbox/internal/async/retry"
)

const (
	// DefaultCount is how many events Recent returns unless a query says.
	DefaultCount = 20
	followPeriod = 200 * time.Millisecond
)

// Query selects events. A zero field selects all.
type Query struct {
	Owner     string
	SessionID string
	// Types lists the types to keep, and Except those to leave out.
	Types, Except []Type
	// Severity is the least to keep.
	Severity Severity
	Since    time.Time
	// Count is how many of the latest matches to return.
	Count int
}

func (q Query) matchesKind(owner string, eventType Type, severity Severity) bool {
	return (q.Owner == "" || q.Owner == owner) &&
		(len(q.Types) == 0 || slices.Contains(q.Types, eventType)) &&
		!slices.Contains(q.Except, eventType) &&
		severity.rank() >= q.Severity.rank()
}

func (q Query) matches(e Event) bool {
	return q.matchesKind(e.Owner, e.Type, e.Severity) &&
		(q.SessionID == "" || q.SessionID == e.SessionID) &&
		!e.Timestamp.Before(q.Since)
}

// mayMatch is a quick test that saves decoding most lines when a query is for rare types.
func (q Query) mayMatch(line []byte) bool {
	return len(q.Types) == 0 || slices.ContainsFunc(q.Types, func(t Type) bool { return bytes.Contains(line, []byte(t)) })
}

func (q Query) validate() error {
	if q.Severity != "" && q.Severity.rank() < 0 {
		return fmt.Errorf("unknown severity %q: use %s, %s, %s or %s", q.Severity, Info, Warn, Error, Critical)
	}
	if q.Count < 0 {
		return fmt.Errorf("cannot return %d events: give a count that is not negative", q.Count)
	}
	return nil
}

// Recent returns the latest events that match, oldest first, whichever process wrote them.
func (l *Log) Recent(q Query) ([]Event, error) {
	q.Count = cmp.Or(q.Count, DefaultCount)
	events, _, err := l.latest(q)
	return events, err
}

// Follow visits the latest q.Count matches, which may be none, then each new one until ctx ends. It then returns nil.
func (l *Log) Follow(ctx context.Context, q Query, visit func(Event)) error {
	events, at, err := l.latest(q)
	if err != nil {
		return err
	}
	for _, event := range events {
		visit(event)
	}
	for retry.Sleep(ctx, followPeriod) {
		segments, err := l.folder.segments()
		if err != nil {
			return fmt.Errorf("follow the audit log: %w", err)
		}
		if l.folder.wasTruncated(at, segments) {
			at = position{}
		}
		if err := l.folder.forward(&at, segments, func(event Event) {
			if q.matches(event) {
				visit(event)
			}
		}); err != nil {
			return fmt.Errorf("follow the audit log: %w", err)
		}
	}
	return nil
}

// latest returns the last q.Count matches, and the position up to which it looked.
func (l *Log) latest(q Query) ([]Event, position, error) {
	if err := q.validate(); err != nil {
		return nil, position{}, err
	}
	mayHold, end, err := l.locate(q)
	if err != nil {
		return nil, end, err
	}
	events := []Event{}
	collect := func(line []byte) bool {
		if q.mayMatch(line) {
			if event, ok := decode(line); ok && q.matches(event) {
				events = append(events, event)
			}
		}
		return len(events) < q.Count
	}
	for segment := end.Segment; segment > 0 && len(events) < q.Count; segment-- {
		if !mayHold(segment) {
			continue
		}
		if l.folder.endsBefore(segment, q.Since) {
			break
		}
		before := int64(math.MaxInt64)
		if segment == end.Segment {
			before = end.Offset
		}
		if err := l.folder.backward(segment, before, collect); err != nil {
			return nil, end, fmt.Errorf("read the audit log: %w", err)
		}
	}
	slices.Reverse(events)
	return events, end, nil
}

// locate returns a test for the segments that can hold a match, and the end of the log.
func (l *Log) locate(q Query) (mayHold func(segment int) bool, end position, err error) {
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	if err := l.refresh(); err != nil {
		return nil, position{}, err
	}
	var kinds []spans
	for name, owner := range l.index.Owners {
		for _, k := range owner.Kinds {
			if q.matchesKind(name, k.Type, k.Severity) {
				kinds = append(kinds, slices.Clone(k.Segments))
			}
		}
	}
	session := slices.Clone(l.index.Sessions[q.SessionID])
	return func(segment int) bool {
		return (q.SessionID == "" || session.has(segment)) &&
			slices.ContainsFunc(kinds, func(s spans) bool { return s.has(segment) })
	}, l.index.End, nil
}

// Stats are totals since the log began. Pruning does not lower them.
type Stats struct {
	TotalEvents        int              `json:"totalEvents"`
	EventsByType       map[Type]int     `json:"eventsByType"`
	EventsBySeverity   map[Severity]int `json:"eventsBySeverity"`
	SecurityViolations int              `json:"securityViolations"`
	BlockedExecutions  int              `json:"blockedExecutions"`
	// AvgExecutionTime is the mean duration of the ExecuteEnd events, in milliseconds.
	AvgExecutionTime float64 `json:"avgExecutionTime"`
	// LastHourEvents is exact to the minute.
	LastHourEvents int `json:"lastHourEvents"`
}

// Add counts another log's events too.
func (s *Stats) Add(other Stats) {
	own, added := float64(s.EventsByType[ExecuteEnd]), float64(other.EventsByType[ExecuteEnd])
	s.AvgExecutionTime = mean(s.AvgExecutionTime*own+other.AvgExecutionTime*added, own+added)
	s.TotalEvents += other.TotalEvents
	s.SecurityViolations += other.SecurityViolations
	s.BlockedExecutions += other.BlockedExecutions
	s.LastHourEvents += other.LastHourEvents
	for kind, count := range other.EventsByType {
		s.EventsByType[kind] += count
	}
	for severity, count := range other.EventsBySeverity {
		s.EventsBySeverity[severity] += count
	}
}

// mean is in milliseconds, to the microsecond.
func mean(total, count float64) float64 { return math.Round(total/max(count, 1)*1000) / 1000 }

// Stats returns one owner's totals, or everyone's for "".
func (l *Log) Stats(owner string) (Stats, error) {
	stats := Stats{EventsByType: map[Type]int{}, EventsBySeverity: map[Severity]int{}}
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	if err := l.refresh(); err != nil {
		return stats, err
	}
	var executing float64
	hourAgo := minute(time.Now().Add(-time.Hour))
	for name, totals := range l.index.Owners {
		if owner != "" && owner != name {
			continue
		}
		for _, k := range totals.Kinds {
			stats.TotalEvents += k.Count
			stats.EventsByType[k.Type] += k.Count
			stats.EventsBySeverity[k.Severity] += k.Count
			if k.Type == ExecuteEnd {
				executing += k.Duration
			}
		}
		for at, count := range totals.Minutes {
			if at >= hourAgo {
				stats.LastHourEvents += count
			}
		}
	}
	stats.SecurityViolations = stats.EventsByType[SecurityViolation]
	stats.BlockedExecutions = stats.EventsByType[ExecuteBlocked]
	stats.AvgExecutionTime = mean(executing, float64(stats.EventsByType[ExecuteEnd]))
	return stats, nil
}
