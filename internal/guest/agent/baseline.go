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

// pristine is what a call could change about the processes that outlive it, and that later calls would inherit.
type pristine struct {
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

func notePristine(forkServer int) (pristine, error) {
	p := pristine{forkServer: forkServer}
	var errs [4]error
	p.limits, errs[0] = limitsOf(1)
	p.forkServerLimits, errs[1] = limitsOf(forkServer)
	p.scheduling, errs[2] = schedulingOf(1)
	p.sockets, errs[3] = countSockets()
	return p, errors.Join(errs[:]...)
}

func (p pristine) check() error {
	if err := p.checkProcess(1, p.limits); err != nil {
		return fmt.Errorf("the agent: %w", err)
	}
	if p.forkServer != 0 {
		if err := p.checkProcess(p.forkServer, p.forkServerLimits); err != nil {
			return fmt.Errorf("the fork server: %w", err)
		}
	}
	// The kernel frees a dead process's sockets a moment after it. Those in flight in one another can stay.
	for range 20 {
		if sockets, err := countSockets(); err != nil || sockets <= p.sockets {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return errors.New("a socket has outlived its process")
}

func (p pristine) checkProcess(pid int, wanted [rlimitCount]unix.Rlimit) error {
	if limits, err := limitsOf(pid); err != nil || limits != wanted {
		return errors.Join(errors.New("its resource limits have changed"), err)
	}
	for _, thread := range numbersIn("/proc/" + strconv.Itoa(pid) + "/task") {
		if now, err := schedulingOf(thread); !errors.Is(err, unix.ESRCH) && (err != nil || now != p.scheduling) {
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
