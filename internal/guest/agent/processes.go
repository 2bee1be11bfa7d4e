package agent

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const endTimeout = 3 * time.Second

var errUnending = errors.New("a process does not end")

// numberedEntries lists the pids, thread ids or descriptors in a folder of /proc.
func numberedEntries(folder string) []int {
	names, _ := namesIn(folder)
	var numbers []int
	for _, name := range names {
		if name[0] >= '0' && name[0] <= '9' {
			number, _ := strconv.Atoi(name)
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// namesIn lists a folder with plain system calls. It runs on every call, where the poller and finalizer of os.File cost too much.
func namesIn(folder string) ([]string, error) {
	fd, err := syscall.Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(fd)
	var names []string
	var buffer [4096]byte
	for {
		n, err := syscall.ReadDirent(fd, buffer[:])
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = syscall.ParseDirent(buffer[:n], -1, names)
	}
}

// killAllBut kills every process but the agent and spared, which may be 0, and reports whether there was one.
// It stops them all first, which the kernel does atomically, so that none can fork while the list is read.
func killAllBut(spared int) bool {
	_ = syscall.Kill(-1, syscall.SIGSTOP)
	found := false
	for _, pid := range numberedEntries("/proc") {
		if pid != 1 && pid != spared {
			found = true
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	if spared != 0 {
		_ = syscall.Kill(spared, syscall.SIGCONT)
	}
	return found
}

// endProcesses calls killAllBut, and waits until the processes are reaped.
func (a *agent) endProcesses(spared int) error {
	if !killAllBut(spared) {
		return nil
	}
	for deadline := time.Now().Add(endTimeout); time.Now().Before(deadline); {
		if !slices.ContainsFunc(numberedEntries("/proc"), func(pid int) bool { return pid != 1 && pid != spared }) {
			return nil
		}
		select {
		case <-a.reaper.reaped:
		case <-time.After(20 * time.Millisecond):
			killAllBut(spared)
		}
	}
	return errUnending
}

// callProcesses lists the processes that a call has started. It leaves out those that ran before the call, the named ones,
// and the new descendants of any of them but the agent and the interpreter.
func (a *agent) callProcesses(before []int, interpreter int) (started []int) {
	stats := map[int]processStat{}
	for _, pid := range numberedEntries("/proc") {
		if stat, alive := statOf(pid); alive && !slices.Contains(before, pid) {
			stats[pid] = stat
		}
	}
	// This comes second, so that it has a process that is just being started.
	sessions := a.named.sessions()
	for pid, stat := range stats {
		if slices.Contains(sessions, stat.session) || slices.Contains(sessions, pid) {
			before = append(slices.Clip(before), pid)
			delete(stats, pid)
		}
	}
	for pid, stat := range stats {
		ancestor := stat.parent
		for hops := 0; stats[ancestor].parent != 0 && hops < len(stats); hops++ {
			ancestor = stats[ancestor].parent
		}
		if ancestor == 1 || ancestor == interpreter || !slices.Contains(before, ancestor) {
			started = append(started, pid)
		}
	}
	return started
}

// killAll kills what find returns, until that is nothing. It reports whether it got so far.
func killAll(find func() []int) bool {
	for round := range 50 {
		victims := find()
		if len(victims) == 0 {
			return true
		}
		// All are stopped first. Otherwise a parent could see its child die, and run its next command before it is killed too.
		for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, pid := range victims {
				_ = syscall.Kill(pid, sig)
			}
		}
		time.Sleep(time.Duration(1+round/2) * time.Millisecond)
	}
	return false
}

// processStat holds the fields of /proc/PID/stat that the agent uses.
type processStat struct {
	parent, session int
	// running includes waiting for a core or for the disk.
	running bool
	// ticks is the CPU time used, in hundredths of a second, by the one thread.
	ticks uint64
	// ignored and caught have a bit for each signal.
	ignored, caught uint64
}

// statOf takes a pid or a thread's id.
func statOf(pid int) (stat processStat, alive bool) {
	line, _ := os.ReadFile(procPath(pid, "task/"+strconv.Itoa(pid)+"/stat"))
	// The command's name comes before these fields, and may hold any character.
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) < 32 {
		return stat, false
	}
	number := func(index int) uint64 {
		value, _ := strconv.ParseUint(string(fields[index]), 10, 64)
		return value
	}
	state := fields[0][0]
	return processStat{
		parent: int(number(1)), session: int(number(3)), running: state == 'R' || state == 'D',
		ticks: number(11) + number(12), ignored: number(30), caught: number(31),
	}, state != 'Z'
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
