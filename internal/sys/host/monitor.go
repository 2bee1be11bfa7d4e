package host

import (
	"fmt"
	"os"
)

// monitorSlack is in nanoseconds, and about half of a small call.
const monitorSlack = "500000"

// CalmMonitor raises the timer slack of a Go process's sysmon thread. While the process works, that thread asks to be
// woken every 20 µs, which costs a tenth of a small call in a virtual machine. It needs root, and ignores failures.
func CalmMonitor(pid int) {
	threads, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return
	}
	defer threads.Close()
	// Threads are listed by age, and the monitor is the first that Go starts. Threads that it starts later inherit this.
	if oldest, _ := threads.Readdirnames(2); len(oldest) == 2 {
		_ = os.WriteFile("/proc/"+oldest[1]+"/timerslack_ns", []byte(monitorSlack), 0)
	}
}
