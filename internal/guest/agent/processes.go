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

// numbersIn lists the pids, or thread ids, in a folder of /proc.
func numbersIn(folder string) []int {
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

// namesIn lists a folder without the poller's and the garbage collector's costs that os.File brings.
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
// Stopping them all first is one step for the kernel, so none can fork its way past the list.
func killAllBut(spared int) bool {
	_ = syscall.Kill(-1, syscall.SIGSTOP)
	found := false
	for _, pid := range numbersIn("/proc") {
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

// endProcesses is killAllBut, and waits until they are reaped.
func (a *agent) endProcesses(spared int) error {
	if !killAllBut(spared) {
		return nil
	}
	for deadline := time.Now().Add(endTimeout); time.Now().Before(deadline); {
		if !slices.ContainsFunc(numbersIn("/proc"), func(pid int) bool { return pid != 1 && pid != spared }) {
			return nil
		}
		select {
		case <-a.reaper.reaped:
		case <-time.After(20 * time.Millisecond):
			killAllBut(spared)
		}
	}
	return errors.New("a process does not end")
}

// killNewcomers kills what a session's call has started: each process that is not one of before, and
// that does not descend from a background process among them.
func killNewcomers(before []int, interpreter int) {
	for range 50 {
		parents := map[int]int{}
		for _, pid := range numbersIn("/proc") {
			if parent, alive := parentOf(pid); alive && !slices.Contains(before, pid) {
				parents[pid] = parent
			}
		}
		var doomed []int
		for pid, ancestor := range parents {
			for hops := 0; parents[ancestor] != 0 && hops < len(parents); hops++ {
				ancestor = parents[ancestor]
			}
			if ancestor == 1 || ancestor == interpreter || !slices.Contains(before, ancestor) {
				doomed = append(doomed, pid)
			}
		}
		if len(doomed) == 0 {
			return
		}
		// A parent that saw its child die could run its next command before its own turn came.
		for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, pid := range doomed {
				_ = syscall.Kill(pid, sig)
			}
		}
		time.Sleep(time.Millisecond)
	}
}

func parentOf(pid int) (parent int, alive bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The command's name comes before these fields, and may hold any character.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0, false
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return parent, fields[0][0] != 'Z'
}
