package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const rlimitCount = 16

// baseline records the first settings of the agent and the fork server. A call could change them, and later calls would inherit that.
type baseline struct {
	forkServer int
	limits     [rlimitCount]unix.Rlimit
	// The agent's children have a lower limit of open files.
	forkServerLimits [rlimitCount]unix.Rlimit
	scheduling       scheduling
	sockets          int
}

// scheduling is what any process of the same user may set for a thread.
type scheduling struct {
	attributes unix.SchedAttr
	cpus       unix.CPUSet
	ioPriority uintptr
}

func recordBaseline(forkServer int) (baseline, error) {
	b := baseline{forkServer: forkServer}
	var errs [4]error
	b.limits, errs[0] = limitsOf(1)
	b.forkServerLimits, errs[1] = limitsOf(forkServer)
	b.scheduling, errs[2] = schedulingOf(1)
	b.sockets, errs[3] = countSockets()
	return b, errors.Join(errs[:]...)
}

func (b baseline) check() error {
	if err := b.checkProcess(1, b.limits); err != nil {
		return fmt.Errorf("the agent: %w", err)
	}
	if b.forkServer != 0 {
		if err := b.checkProcess(b.forkServer, b.forkServerLimits); err != nil {
			return fmt.Errorf("the fork server: %w", err)
		}
	}
	// The kernel frees a dead process's sockets a moment after it. Sockets that were sent over one another can stay for good.
	for range 20 {
		if sockets, err := countSockets(); err != nil || sockets <= b.sockets {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return errors.New("a socket has outlived its process")
}

func (b baseline) checkProcess(pid int, wanted [rlimitCount]unix.Rlimit) error {
	if limits, err := limitsOf(pid); err != nil || limits != wanted {
		return errors.Join(errors.New("its resource limits have changed"), err)
	}
	for _, thread := range numberedEntries(procPath(pid, "task")) {
		if now, err := schedulingOf(thread); !errors.Is(err, unix.ESRCH) && (err != nil || now != b.scheduling) {
			return errors.Join(errors.New("its scheduling has changed"), err)
		}
	}
	return nil
}

func limitsOf(pid int) (limits [rlimitCount]unix.Rlimit, err error) {
	for resource := range limits {
		if err := unix.Prlimit(pid, resource, nil, &limits[resource]); err != nil {
			return limits, err
		}
	}
	return limits, nil
}

func schedulingOf(thread int) (scheduling, error) {
	var s scheduling
	attributes, err := unix.SchedGetAttr(thread, 0)
	if err != nil {
		return s, err
	}
	const whoProcess = 1
	priority, _, errno := unix.RawSyscall(unix.SYS_IOPRIO_GET, whoProcess, uintptr(thread), 0)
	if errno != 0 {
		return s, errno
	}
	s.attributes, s.ioPriority = *attributes, priority
	return s, unix.SchedGetaffinity(thread, &s.cpus)
}

// countSockets counts the sockets of the sandbox's network namespace.
func countSockets() (int, error) {
	table, err := os.ReadFile("/proc/net/sockstat")
	if err != nil {
		return 0, err
	}
	first, _, _ := bytes.Cut(table, []byte("\n"))
	return strconv.Atoi(string(bytes.TrimPrefix(first, []byte("sockets: used "))))
}
