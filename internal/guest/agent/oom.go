package agent

import (
	"syscall"
	"time"
)

// The kernel's OOM killer takes the process with the highest sum of its memory and its score, which counts in thousandths of the limit.
// The agent's own score is 0. So at a sandbox's limit the agent is spared, and at the limit of all sandboxes an idle one is.
const (
	idleOOMScore    = "250"
	runningOOMScore = "1000"
	// idleAfter lets calls that follow one another closely keep their score.
	idleAfter = 5 * time.Millisecond
)

// setOOMScore fails only for a process that is gone or non-dumpable. A fork server is the latter, and sets its own score.
func setOOMScore(score string, pids ...int) {
	for _, pid := range pids {
		if pid == 1 {
			continue
		}
		if fd, err := syscall.Open(procPath(pid, "oom_score_adj"), syscall.O_WRONLY|syscall.O_CLOEXEC, 0); err == nil {
			_, _ = syscall.Write(fd, []byte(score))
			_ = syscall.Close(fd)
		}
	}
}

// scoreAsRunning goes before a call, whose new processes inherit the score. The caller holds setup.
func (a *agent) scoreAsRunning(w *worker, others []int) {
	if a.scored != w {
		a.scored = w
		setOOMScore(runningOOMScore, append(others, w.pid)...)
	}
}

// scoreAsIdle runs idleAfter after a session's last call.
func (a *agent) scoreAsIdle() {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.scored != nil && a.running() == nil {
		a.scored = nil
		setOOMScore(idleOOMScore, numberedEntries("/proc")...)
	}
}
