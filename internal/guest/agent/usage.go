package agent

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/host"
)

const (
	sampleEvery = 10 * time.Millisecond
	// tick is the unit of the CPU times in /proc.
	tick = 10 * time.Millisecond
)

// meter measures one call. Only the cgroup counts the CPU time of every short-lived process, so the meter takes the
// cgroup's time, less that of the processes which are not the call's. Memory is sampled, since the cgroup's peak counts file caches too.
type meter struct {
	*supervisor
	peakBytes int64
	// others is the CPU time that other processes have used meanwhile. othersBefore is their total at the last sample.
	others, othersBefore time.Duration
}

// measure starts to measure the call, and returns the function that ends that.
func (r *supervisor) measure() func() *wire.Usage {
	// This resets the kernel's record of the interpreter's peak.
	_ = os.WriteFile(procPath(r.worker.pid, "clear_refs"), []byte("5"), 0)
	m := &meter{supervisor: r}
	m.sample()
	m.others = 0
	began, stop, stopped := cpuBesideAgent(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		// With many processes a sample takes long, and must not take the call's core.
		for pause := sampleEvery; ; {
			select {
			case <-stop:
				return
			case <-time.After(pause):
			}
			sampling := agentCPU()
			m.sample()
			pause = max(sampleEvery, 10*(agentCPU()-sampling))
		}
	}()
	return func() *wire.Usage {
		close(stop)
		<-stopped
		m.sample()
		return &wire.Usage{CPUTime: max(0, cpuBesideAgent()-began-m.others), PeakBytes: m.peakBytes}
	}
}

func (m *meter) sample() {
	all := numberedEntries("/proc")
	own := m.ownProcesses()
	var together int64
	var others time.Duration
	for _, pid := range all {
		if slices.Contains(own, pid) {
			status, _ := os.ReadFile(procPath(pid, "status"))
			together += host.NumberIn(status, "VmRSS:") << 10
			m.peakBytes = max(m.peakBytes, host.NumberIn(status, "VmHWM:")<<10)
		} else if pid != 1 && pid != m.forkServer {
			others += cpuWithChildren(pid)
		}
	}
	// Forked processes share pages, which the cgroup counts once.
	if together > m.peakBytes {
		inCgroup := max(host.Number("/sys/fs/cgroup/memory.current", ""), host.Number("/sys/fs/cgroup/memory/memory.usage_in_bytes", ""))
		m.peakBytes = max(m.peakBytes, min(together, inCgroup))
	}
	m.others, m.othersBefore = m.others+max(0, others-m.othersBefore), others
}

// cpuWithChildren is the time of all of a process's threads, and of the children that it has waited for. It is 0 for one that has exited.
func cpuWithChildren(pid int) (total time.Duration) {
	line, _ := os.ReadFile(procPath(pid, "stat"))
	if fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:]); len(fields) > 14 && fields[0][0] != 'Z' {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(string(field))
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

func cpuBesideAgent() time.Duration {
	// Asking for its own time makes the kernel bring the cgroup's up to date.
	own := agentCPU()
	v1, v2 := host.Number("/sys/fs/cgroup/cpuacct/cpuacct.usage", ""), host.Number("/sys/fs/cgroup/cpu.stat", "usage_usec ")
	return max(time.Duration(v1), time.Duration(v2)*time.Microsecond) - own
}

func agentCPU() time.Duration {
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
	return time.Duration(own.Utime.Nano() + own.Stime.Nano())
}
