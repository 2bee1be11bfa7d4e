package processes

import (
	"fmt"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/guest/wire"
)

// Result returns what a read has found.
func (c *Call) Result(report wire.ProcessReport) *api.ProcessResult {
	output, valid := report.Output.Text()
	result := &api.ProcessResult{Output: &output, Running: &report.Running, ExitCode: exitCode(report.Process)}
	add := func(applies bool, format string, args ...any) {
		if applies {
			result.Notes = append(result.Notes, fmt.Sprintf(format, args...))
		}
	}
	add(report.Output.Cut(), "Only the start and the end of the output were kept. Read more often, or send the output to a file.")
	add(!valid, "The output was not valid UTF-8, and each invalid byte is shown as U+FFFD.")
	add(c.Until != "" && !report.Found && report.Running,
		"The text of until did not appear within %d ms. The process goes on; read again to wait for more.", c.Await.Wait.Milliseconds())
	add(c.Action == "write" && report.Running && !report.Terminal && !c.Close && output == "" && !strings.HasSuffix(c.Input, "\n"),
		"The input did not end with a line break, which most programs wait for.")
	add(c.Action == "signal" && c.Signal == "" && report.Running, `The process still runs. "signal": "KILL" ends it for certain.`)
	return result
}

func exitCode(process wire.Process) *int {
	if process.Running {
		return nil
	}
	return new(process.ExitCode & 0xff)
}

// List returns the result of list. exposed are the session's exposed ports.
func List(report wire.ProcessReport, exposed []api.Port) *api.ProcessResult {
	result := &api.ProcessResult{Processes: []api.Process{}, Ports: append([]api.Port{}, exposed...)}
	for _, p := range report.All {
		result.Processes = append(result.Processes, api.Process{Name: p.Name, Command: p.Command, Running: p.Running, ExitCode: exitCode(p), Terminal: p.Terminal})
	}
	for _, port := range report.Ports {
		if !slices.ContainsFunc(exposed, func(other api.Port) bool { return other.Port == port }) {
			result.Ports = append(result.Ports, api.Port{Port: port})
		}
	}
	for i, port := range result.Ports {
		result.Ports[i].Listening = new(slices.Contains(report.Ports, port.Port))
	}
	slices.SortFunc(result.Ports, func(a, b api.Port) int { return a.Port - b.Port })
	return result
}

// Exposed returns the result of expose. listening are the session's ports that listen.
func (c *Call) Exposed(url string, listening []int, fleeting bool) *api.ProcessResult {
	result := &api.ProcessResult{URL: url, Fleeting: fleeting, Notes: []string{
		"Give this address to the user. A page from it runs the session's JavaScript in their browser, with the browser's own network.",
	}}
	if !slices.Contains(listening, int(c.Port)) {
		result.Notes = append(result.Notes, fmt.Sprintf("Nothing listens on port %d yet. The session's listening ports are %v.", c.Port, listening))
	}
	return result
}

// Unexposed returns the result of unexpose.
func (c *Call) Unexposed() *api.ProcessResult {
	return &api.ProcessResult{Notes: []string{fmt.Sprintf("The user can no longer reach port %d. What listens on it goes on.", c.Port)}}
}
