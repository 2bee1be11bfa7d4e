package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

func megabytes(pid int, file string, keys ...string) (total float64) {
	for _, key := range keys {
		total += float64(host.Number(fmt.Sprintf("/proc/%d/%s", pid, file), key)) * 1024 / 1e6
	}
	return total
}

func resident(pid int) float64 { return megabytes(pid, "status", "VmRSS:") }
func peak(pid int) float64     { return megabytes(pid, "status", "VmHWM:") }
func private(pid int) float64 {
	return megabytes(pid, "smaps_rollup", "Private_Clean:", "Private_Dirty:")
}

func (b *bench) resetPeak(pid int) {
	b.check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
}

func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		total += time.Duration(host.Number(thread, ""))
	}
	return total
}

// idleSeconds is how long the average core has been idle since boot.
func (b *bench) idleSeconds() float64 {
	content, err := os.ReadFile("/proc/uptime")
	b.check(err)
	var up, idle float64
	_, err = fmt.Sscan(string(content), &up, &idle)
	b.check(err)
	return idle / float64(runtime.NumCPU())
}

// agentOf returns the pid of a sandbox's agent.
func (b *bench) agentOf(bed *testbed.Bed, sandbox string) int {
	for _, pid := range bed.Processes(sandbox) {
		if host.Number(fmt.Sprintf("/proc/%d/status", pid), "PPid:") == int64(bed.Shims()[sandbox]) {
			return pid
		}
	}
	b.Fatalf("the sandbox %s has no agent", sandbox)
	return 0
}

func measureMemory(b *bench) {
	bed := b.bed()
	server := serve(bed)
	for _, language := range b.languages {
		for range 20 {
			b.execute(server, language, b.small(language))
		}
	}
	time.Sleep(3 * time.Second)
	// Longer than the period of the health checks, so that they count.
	pid, idle := server.Process.Pid, time.Duration(b.times(35))*time.Second
	before := cpuTime(pid)
	time.Sleep(idle)
	b.state("an idle server's CPU time", "% of a core", 100*(cpuTime(pid)-before).Seconds()/idle.Seconds(), atMost(1))
	b.state("an idle server's memory", "MB", resident(pid), atMost(60))
	var overheads []float64
	for sandbox := range bed.Cgroup().Children() {
		overheads = append(overheads, private(bed.Shims()[sandbox])+private(b.agentOf(bed, sandbox)))
	}
	b.state("a sandbox's shim and agent, private memory, the largest", "MB", slices.Max(overheads), atMost(10))
}

// measureFootprint counts each shared page once, by adding up the processes' proportional shares.
func measureFootprint(b *bench) {
	bed := b.bed()
	var pids []int
	for range 10 {
		server := bed.Serve()
		for range 3 {
			b.execute(server, "python", b.small("python"))
			time.Sleep(refillTime)
		}
		pids = append(pids, server.Process.Pid)
	}
	time.Sleep(3 * time.Second)
	for sandbox, shim := range bed.Shims() {
		pids = append(append(pids, shim), bed.Processes(sandbox)...)
	}
	total := 0.0
	for _, pid := range pids {
		total += megabytes(pid, "smaps_rollup", "Pss:")
	}
	b.state("ten idle servers that have each run Python, with their sandboxes and shims", "MB", total, atMost(450))
}

func measureScaling(b *bench) {
	bed := b.bed()
	source := func(size int) program {
		p := b.small("python")
		p.source = strings.Repeat("# "+strings.Repeat("x", 97)+"\n", size/100) + p.source
		return p
	}
	b.compareGrowth(bed, "4 MB of source over 400 KB", 400_000, func(server *testbed.Server, size int) {
		b.execute(server, "python", source(size))
	})
	b.compareGrowth(bed, "100 MB of output over 10 MB", 10_000_000, func(server *testbed.Server, size int) {
		ran := server.Run("python", fmt.Sprintf("for _ in range(%d): print('x' * 99_999) # %d", size/100_000, b.next()))
		if ran.Truncated == nil || ran.Truncated.Stdout != int64(size) {
			b.Fatalf("%.300s", ran.Text())
		}
	})
}

func (b *bench) compareGrowth(bed *testbed.Bed, what string, small int, call func(*testbed.Server, int)) {
	servers := [2]*testbed.Server{serve(bed), serve(bed)}
	var took [2]samples
	for range b.times(9) {
		for i, size := range [2]int{small, 10 * small} {
			took[i].time(func() { call(servers[i], size) })
			time.Sleep(refillTime / 2)
		}
	}
	b.compare("time for "+what, "ms", took[1].median(), took[0].median(), atMost(10))
	b.compare("the server's peak memory for "+what, "MB", peak(servers[1].Process.Pid), peak(servers[0].Process.Pid), atMost(10))
}

func measureAudit(b *bench) {
	servers := [2]*testbed.Server{serve(b.bed()), serve(b.bed("CTRBOX_AUDIT_ENABLED=false"))}
	took := b.alternateSessionCalls(servers[:]...)
	on, off := took[0].median(), took[1].median()
	b.state("what auditing adds to a session call", "ms", on-off, atMost(max(0.2, off/10)))

	server, pid := servers[0], servers[0].Process.Pid
	var refusals samples
	grown := 0.0
	for _, request := range []struct {
		tool, arguments string
	}{
		{"sandbox_execute", `{"language":"bash","code":":","stdin":"` + strings.Repeat("x", 65<<20) + `"}`},
		{"sandbox_execute", `{"language":"bash","code":"` + strings.Repeat(`x\n`, 21<<20) + `"}`},
		{"sandbox_execute", `{"language":"bash","code":"` + strings.Repeat(`x\n`, 7<<20) + `"}`},
		{"sandbox_execute", `{"language":"bash","code":":","timeout":3600001}`},
		{"sandbox_execute", `{"language":"python","code":"1","packages":[` + strings.Repeat(`"a",`, 15<<20) + `"a"]}`},
		{"sandbox_session", `{"action":"create","name":"long","language":"bash","ttl":2592001}`},
	} {
		line := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":%q,"arguments":%s}}%s`, request.tool, request.arguments, " ")
		time.Sleep(refillTime)
		b.resetPeak(pid)
		before := resident(pid)
		refusals.time(func() {
			b.check(server.WriteLine(line))
			testbed.Contains(b, string((<-server.Other).Line), "too_large: ")
		})
		grown = max(grown, peak(pid)-before)
	}
	b.state("refusing a request past a limit, the slowest", "ms", slices.Max(refusals), atMost(1000))
	b.compare("the server's growth meanwhile over the request limit", "MB", grown, 64<<20/1e6, atMost(2))
}
