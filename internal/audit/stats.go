package audit

import (
	"math"
	"time"
)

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
	if executions := stats.EventsByType[ExecuteEnd]; executions > 0 {
		const microseconds = 1000
		stats.AvgExecutionTime = math.Round(executing/float64(executions)*microseconds) / microseconds
	}
	return stats, nil
}
