package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"

	"ctrbox/internal/sys/host"
	"ctrbox/oci"
)

// cpuPeriod is the period that package oci gives every container, in microseconds.
const cpuPeriod = 100_000

// MemoryHeld is the memory that the kernel could not free at once without killing a process.
func (g Group) MemoryHeld() int64 {
	held := g.MemoryInUse()
	// Under v1 a limit that cannot be met is refused. Under v2 it kills, and does not wait long for writes to the disk.
	if stat := g.file("", "", "memory.stat"); Unified() {
		held += host.Number(stat, "file_dirty ") + host.Number(stat, "file_writeback ")
	}
	return held
}

// Tasks counts the group's processes and threads.
func (g Group) Tasks() int64 { return host.Number(g.file("pids", "pids.current", "pids.current"), "") }

// SetLimits changes a live group's limits, and reads each back. It writes the kernel's files itself, so it needs no containerd.
func (g Group) SetLimits(limits oci.Limits) error {
	memory := limits.MemoryBytes &^ int64(os.Getpagesize()-1)
	memoryFiles := []string{g.memoryLimitFile()}
	// v1 limits memory and swap together in a second file, which may never hold less than the first.
	if both := g.file("memory", "memory.memsw.limit_in_bytes", ""); !Unified() {
		if _, err := os.Stat(both); !errors.Is(err, fs.ErrNotExist) {
			memoryFiles = append(memoryFiles, both)
		}
		if memory > host.Number(g.memoryLimitFile(), "") {
			slices.Reverse(memoryFiles)
		}
	}
	for _, file := range memoryFiles {
		if err := setNumber(file, memory); err != nil {
			return err
		}
	}
	// Given one number, v2's cpu.max keeps its period.
	quota := int64(math.Round(limits.CPUs * cpuPeriod))
	return errors.Join(
		setNumber(g.file("cpu", "cpu.cfs_quota_us", "cpu.max"), quota), setNumber(g.file("pids", "pids.max", "pids.max"), limits.Pids), g.Verify(limits))
}

func setNumber(file string, value int64) error {
	if host.Number(file, "") == value {
		return nil
	}
	if err := os.WriteFile(file, strconv.AppendInt(nil, value, 10), 0); err != nil {
		return err
	}
	if held := host.Number(file, ""); held != value {
		return fmt.Errorf("%s holds %d, not %d", file, held, value)
	}
	return nil
}
