// Package host reads the machine's memory and load from the kernel, and tunes its scheduling.
package host

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// Number returns the integer after prefix on a line of a small kernel file, or 0 if there is none.
func Number(file, prefix string) int64 {
	var buffer [4096]byte
	return NumberIn(read(file, buffer[:]), prefix)
}

// NumberIn is Number for a file's content.
func NumberIn(content []byte, prefix string) int64 {
	for line := range bytes.Lines(content) {
		if rest, found := bytes.CutPrefix(line, []byte(prefix)); found {
			digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte{' '})
			number, _ := strconv.ParseInt(string(digits), 10, 64)
			return number
		}
	}
	return 0
}

// read takes three system calls where os.ReadFile takes nine.
func read(file string, buffer []byte) []byte {
	fd, err := syscall.Open(file, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	n, _ := syscall.Read(fd, buffer)
	return buffer[:max(n, 0)]
}

// TotalMemory is the machine's memory in bytes.
func TotalMemory() int64 { return Number("/proc/meminfo", "MemTotal:") << 10 }

// AvailableMemory is what new processes can take without swapping.
func AvailableMemory() int64 { return Number("/proc/meminfo", "MemAvailable:") << 10 }

// HasSwap reports whether any swap space is in service.
func HasSwap() bool { return Number("/proc/meminfo", "SwapTotal:") > 0 }

// Saturated reports whether, at this instant, every core has work besides the caller.
func Saturated() bool {
	var buffer [128]byte
	fields := bytes.Fields(read("/proc/loadavg", buffer[:]))
	if len(fields) < 4 {
		return false
	}
	digits, _, _ := bytes.Cut(fields[3], []byte{'/'})
	runnable, _ := strconv.Atoi(string(digits))
	return runnable > runtime.NumCPU()
}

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
