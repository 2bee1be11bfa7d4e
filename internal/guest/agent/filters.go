package agent

// A filter is a process that bash starts for a process substitution, such as the tee of "exec > >(tee log)".
// Bash does not wait for it, so it may still hold a part of the call's output when the call ends.
// The agent therefore waits until every filter has exited or is waiting for more input.

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// filterTimeout is short because /proc cannot always tell a filter from a background job that reads a pipe.
	filterTimeout = 3 * time.Second
	// A process with less CPU time than startupTicks may have been forked so recently that its input and signals are not set up.
	startupTicks = 2
)

// awaitFilters waits for the filters of a call whose code has ended, until the deadline.
func (r *supervisor) awaitFilters(deadline time.Time) {
	var previous map[int]string
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond, 20*time.Millisecond) {
		states := map[int]string{}
		var busy []int
		for pid, tree := range r.findFilters() {
			// One look is not enough: data can move from a process that is looked at later to one that was looked at earlier.
			if states[pid] = idleState(tree); states[pid] == "" || states[pid] != previous[pid] {
				busy = append(busy, pid)
			}
		}
		if len(busy) == 0 {
			return
		}
		if previous != nil && time.Now().After(deadline) {
			r.giveUpOn(busy)
			return
		}
		previous = states
		r.worker.drain()
		select {
		case <-time.After(pause):
		case <-r.call.stop:
			r.call.markInterrupted()
			r.killCallProcesses()
			return
		}
	}
}

// giveUpOn tells the caller about filters that are still busy, and keeps them from delaying later calls too.
func (r *supervisor) giveUpOn(filters []int) {
	r.worker.slowFilters = append(r.worker.slowFilters, filters...)
	r.call.mu.Lock()
	defer r.call.mu.Unlock()
	r.call.note(`A process that reads a pipe was still at work when the call ended, so its output may be incomplete. ` +
		`If it is a process substitution, use a plain pipe in its place.`)
}

// findFilters maps each filter to a list of itself and its descendants.
func (r *supervisor) findFilters() map[int][]int {
	filters, children := map[int][]int{}, map[int][]int{}
	for _, pid := range numberedEntries("/proc") {
		if pid == 1 || pid == r.forkServer || pid == r.worker.pid {
			continue
		}
		if stat, alive := statOf(pid); alive && r.isFilter(pid, stat) {
			filters[pid] = []int{pid}
		} else if alive {
			children[stat.parent] = append(children[stat.parent], pid)
		}
	}
	for pid, tree := range filters {
		for i := 0; i < len(tree); i++ {
			tree = append(tree, children[tree[i]]...)
		}
		filters[pid] = tree
	}
	return filters
}

// isFilter recognizes a process that reads a pipe, is no background job, and whose parent is the call's shell or has exited.
func (r *supervisor) isFilter(pid int, stat processStat) bool {
	ofShell := r.inShell && stat.parent == r.worker.pid
	if !ofShell && stat.parent != 1 || isBackgroundJob(stat) {
		return false
	}
	input := descriptorTarget(pid, 0)
	readsPipe := strings.HasPrefix(input, "pipe:") && input != descriptorTarget(1, r.worker.stdin)
	if slices.Contains(r.earlierPIDs, pid) {
		// An earlier call's filter counts if this call could write to it.
		return readsPipe && slices.Contains(r.shellFiles, input) && !slices.Contains(r.worker.slowFilters, pid)
	}
	return readsPipe || stat.running && stat.ticks < startupTicks
}

// openFiles lists the descriptorTarget of each of a process's descriptors.
func openFiles(pid int) (targets []string) {
	for _, fd := range numberedEntries(procPath(pid, "fd")) {
		targets = append(targets, descriptorTarget(pid, fd))
	}
	return targets
}

// isBackgroundJob relies on POSIX: a shell starts "command &" with SIGINT and SIGQUIT ignored. Go and Java go on to catch SIGQUIT.
func isBackgroundJob(stat processStat) bool {
	const interrupt, quit = 1 << (unix.SIGINT - 1), 1 << (unix.SIGQUIT - 1)
	return stat.ignored&interrupt != 0 && (stat.ignored|stat.caught)&quit != 0
}

// descriptorTarget names what a process has open, such as "pipe:[1234]".
func descriptorTarget(pid, fd int) string {
	target, _ := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(fd)))
	return target
}

// idleState returns "" if a thread of the processes is running, or sleeping for a set time.
// Otherwise it returns their counts of context switches, which change whenever one of them runs.
func idleState(pids []int) string {
	var switches []byte
	for _, pid := range pids {
		for _, thread := range numberedEntries(procPath(pid, "task")) {
			stat, _ := statOf(thread)
			call, _ := os.ReadFile(procPath(thread, "syscall"))
			var number int
			_, _ = fmt.Sscan(string(call), &number)
			if stat.running || number == unix.SYS_CLOCK_NANOSLEEP || number == unix.SYS_NANOSLEEP {
				return ""
			}
			status, _ := os.ReadFile(procPath(thread, "status"))
			_, counts, _ := bytes.Cut(status, []byte("voluntary_ctxt_switches"))
			switches = fmt.Appendf(switches, "%d%s", thread, counts)
		}
	}
	return string(switches)
}
