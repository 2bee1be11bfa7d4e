// Package doctor checks that a host can run sandboxes, and gives a remedy for each fault.
//
// The checks of the kernel and the programs need no privilege. Those of images and the run go through
// api.Service, so they also work through a daemon.
package doctor

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Status is the outcome of a check. Only Fault makes a host unhealthy.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Fault   Status = "fault"
	Skipped Status = "skipped"
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Report is the output of `ctrbox doctor --json`.
type Report struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
}

// NewReport sums checks up.
func NewReport(checks []Check) Report {
	return Report{Healthy: !slices.ContainsFunc(checks, func(c Check) bool { return c.Status == Fault }), Checks: checks}
}

// Print writes the check for a person.
func (c Check) Print(out io.Writer) {
	fmt.Fprintf(out, "%-8s %-16s %s\n", c.Status, c.Name, c.Detail)
	if c.Remedy != "" {
		fmt.Fprintf(out, "%25s %s\n", "remedy:", c.Remedy)
	}
}

// Skip reports a check that was not made, and why.
func Skip(name, why string) Check { return Check{Name: name, Status: Skipped, Detail: why} }

func ok(name, format string, args ...any) Check {
	return Check{Name: name, Status: OK, Detail: fmt.Sprintf(format, args...)}
}

// atLeast compares the first two numbers of a version such as "v2.1.4" or "1.6.20~ds1".
func atLeast(version string, major, minor int) bool {
	var numbers []int
	for _, digits := range strings.FieldsFunc(version, func(r rune) bool { return r < '0' || r > '9' }) {
		number, _ := strconv.Atoi(digits)
		numbers = append(numbers, number)
	}
	return slices.Compare(numbers, []int{major, minor}) >= 0
}
