//go:build e2e

package sessions

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sys/host"
)

// kernelLimits reads the memory in MiB, the CPU quota and the pids of the bed's one sandbox.
func kernelLimits(t *testing.T, bed *testbed.Bed) string {
	t.Helper()
	sandbox := testbed.LatestEvent(bed, "POOL_ACQUIRE").ContainerID
	read := func(controller, v1, v2 string) int64 {
		if cgroup.Unified() {
			controller, v1 = "", v2
		}
		return host.Number(filepath.Join("/sys/fs/cgroup", controller, string(bed.Cgroup()), sandbox, v1), "")
	}
	return fmt.Sprint(read("memory", "memory.limit_in_bytes", "memory.max")>>20, read("cpu", "cpu.cfs_quota_us", "cpu.max"), read("pids", "pids.max", "pids.max"))
}

// resize reports whether the reply says stateLost.
func resize(server *testbed.Server, name string, pairs ...any) bool {
	server.T.Helper()
	var result struct{ StateLost bool }
	server.Do("sandbox_session", request("resize", name, pairs...), &result)
	return result.StateLost
}

// wantDiskOf fills a session's disk, and checks that it took nearly so many MiB, and no more.
func wantDiskOf(t *testing.T, server *testbed.Server, name string, mib int) {
	t.Helper()
	var used int
	ran := server.Eval(name, "fallocate -l 50G filler 2>/dev/null; du -sm . | cut -f1; rm filler; sync -f .", inBash)
	if _, err := fmt.Sscan(ran.Stdout, &used); err != nil || used > mib || used < mib*9/10-5 {
		t.Errorf("a disk of %d MiB took %s", mib, ran.Text())
	}
}

func TestResizeKeepsVariablesAndProcesses(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "python", testbed.Args{"env": map[string]string{"MKL_NUM_THREADS": "7"}})
	server.Eval("s", "import os, shutil, subprocess; child = subprocess.Popen(['sleep', '999'])")
	server.Eval("s", "y=1", inBash)
	ran := server.Eval("s", `python3 -c "`+allocate(600)+`"`, inBash)
	server.Do("sandbox_session", adviceIn(t, ran), nil)
	server.Act("pause", "s")
	bed.Must("sessions", "resize", "s", "--cpus", "2", "--pids", "300")
	if got := kernelLimits(t, bed); got != "2048 200000 300" || server.Act("get", "s").State != "paused" {
		t.Errorf("the kernel holds %s", got)
	}
	server.Act("resume", "s")
	ran = server.Eval("s", "big = b'x' * (600 << 20)\n"+
		"child.poll(), shutil.disk_usage('/tmp').total >> 20, os.getenv('OMP_NUM_THREADS'), os.getenv('MKL_NUM_THREADS')")
	testbed.WantShown(t, ran, "(None, 1024, '2', '7')")
	testbed.WantShown(t, server.Eval("s", "echo $y $OMP_NUM_THREADS; OMP_NUM_THREADS=5", inBash), "1 2")
	testbed.WantShown(t, server.Eval("s", "echo $OMP_NUM_THREADS", inBash), "5")

	server.Refused("sandbox_session", request("resize", "s", "memory", "512MiB", "cpus", 1), "busy", "cannot go down")
	server.Eval("s", "del big; more = [subprocess.Popen(['sleep', '999']) for _ in range(40)]; open('/tmp/f', 'wb').write(bytes(150 << 20))")
	server.Refused("sandbox_session", request("resize", "s", "memory", "256MiB"), "busy", "/tmp")
	server.Refused("sandbox_session", request("resize", "s", "pids", 40), "busy", "cannot go down")
	server.Refused("sandbox_session", request("resize", "s"), "invalid_argument", "resources is missing")
	if got := kernelLimits(t, bed); got != "2048 200000 300" {
		t.Errorf("after the refusals the kernel holds %s", got)
	}
	server.Eval("s", "os.remove('/tmp/f'); import time; time.sleep(99)", testbed.Args{"wait": 500})
	if resize(server, "s", "memory", 400, "cpus", 1) || kernelLimits(t, bed) != "400 100000 300" {
		t.Errorf("after lowering the kernel holds %s", kernelLimits(t, bed))
	}
	server.Act("interrupt", "s")
	testbed.WantShown(t, server.Eval("s", "child.poll(), os.getenv('OMP_NUM_THREADS')"), "(None, '1')")

	server = testbed.RebootSessions(t, bed, server)
	if !resize(server, "s", "pids", 150) || kernelLimits(t, bed) != "400 100000 150" {
		t.Errorf("after resizing a stopped session the kernel holds %s", kernelLimits(t, bed))
	}
	if events := testbed.LoggedEvents(bed, "SESSION_RESIZE"); len(events) != 4 || !strings.Contains(fmt.Sprint(events[3].Details), "pids:150") {
		t.Errorf("the events are %+v", events)
	}
}

func TestResizeReachesHeapSizes(t *testing.T) {
	server := testbed.New(t).Serve()
	const heap = "require('v8').getHeapStatistics().heap_size_limit > 2 ** 30"
	server.Create("js", "javascript")
	server.Eval("js", "let kept = 1")
	testbed.Contains(t, server.Do("sandbox_session", request("resize", "js", "memory", "2GiB"), nil).Text(), "until reset")
	testbed.WantShown(t, server.Eval("js", "console.log(kept, process.env.NODE_OPTIONS)"), "1 --max-old-space-size=2048")
	server.Act("reset", "js")
	testbed.WantShown(t, server.Eval("js", heap), "true")
	server.Create("unused", "javascript")
	resize(server, "unused", "memory", "2GiB")
	testbed.WantShown(t, server.Eval("unused", heap), "true")

	server.Create("go", "go")
	resize(server, "go", "memory", "1GiB")
	testbed.WantShown(t, server.Eval("go", `fmt.Print(os.Getenv("GOMEMLIMIT"))`), fmt.Sprint(896<<20))
}

func TestResizeGrowsADisk(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash", asking("disk", "32MiB"))
	server.Eval("s", "x=1; echo kept > f; exec 7>>f")
	server.Act("checkpoint", "s", testbed.WithCheckpoint("small"))
	wantDiskOf(t, server, "s", 32)
	server.Do("sandbox_session", adviceIn(t, server.Eval("s", "head -c 64M /dev/zero > big")), nil)
	testbed.WantShown(t, server.Eval("s", "head -c 64M /dev/zero > big && echo $x >&7 && cat f"), "kept\n1")
	wantDiskOf(t, server, "s", 128)
	server.Refused("sandbox_session", request("resize", "s", "disk", "64MiB"), "invalid_argument", "only grows", "128MiB")
	server.Refused("sandbox_session", request("fork", "s", "disk", "64MiB"), "invalid_argument", "only grows")

	server = testbed.RebootSessions(t, bed, server)
	wantDiskOf(t, server, "s", 128)
	server.Act("pause", "s")
	if !resize(server, "s", "disk", "1GiB") || server.Act("get", "s").State != "paused" {
		t.Error("past its filesystem, the resize did not say stateLost, or did not leave the session paused")
	}
	server.Act("resume", "s")
	testbed.WantShown(t, server.Eval("s", "cat f; stat -c %s big"), "kept\n1\n67108864")
	wantDiskOf(t, server, "s", 1024)
	server.Act("restore", "s", testbed.WithCheckpoint("small"))
	testbed.WantShown(t, server.Eval("s", "cat *"), "kept")
	wantDiskOf(t, server, "s", 1024)
	server.Act("destroy", "s")
	server.Stop()
	bed.Settles(nil)
}

// The limit that the operator sets leaves the filesystem no surplus, as on every disk of the first release.
func TestResizeGrowsADiskWithoutSurplus(t *testing.T) {
	bed := testbed.New(t)
	bed.With(t, "CTRBOX_LIMITS_WORKSPACE=16MiB").Must("sessions", "create", "s", "-l", "bash")
	server := bed.Serve()
	server.Eval("s", "echo kept > ~/f; exec 7> gone; rm gone; touch {1..3000} 2>/dev/null")
	if !resize(server, "s", "disk", "200MiB") {
		t.Error("the reply does not say stateLost")
	}
	testbed.WantShown(t, server.Eval("s", "touch {1..9000} && cat ~/f"), "kept")
	wantDiskOf(t, server, "s", 200)
	if disks := testbed.DiskFiles(bed); len(disks) != 1 {
		t.Errorf("the disks are %v", disks)
	}
}

func TestAResizeThatWasCutShortIsUndone(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash", asking("disk", "32MiB"))
	server.Eval("s", "x=kept")
	// A resize writes the disk's label between the kernel's limits and the record. On a frozen disk it waits there.
	disk := testbed.DiskMountPoints(bed)[0]
	freeze := func(request uintptr) {
		folder, err := os.Open(disk)
		if err != nil {
			t.Fatal(err)
		}
		defer folder.Close()
		_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, folder.Fd(), request, 0)
	}
	const fiFreeze, fiThaw = 0xc0045877, 0xc0045878
	freeze(fiFreeze)
	thaw := time.AfterFunc(testbed.Patience, func() { freeze(fiThaw) })
	defer thaw.Stop()
	server.Begin("sandbox_session", request("resize", "s", "memory", "1GiB", "pids", 200, "disk", "64MiB"))
	testbed.Eventually(t, "the kernel has the new limits", func() bool { return kernelLimits(t, bed) == "1024 100000 200" })
	_ = server.Process.Kill()
	freeze(fiThaw)
	server.Kill()

	server = bed.Serve()
	testbed.WantShown(t, server.Eval("s", "echo $x"), "kept")
	wantResources(t, server.Act("get", "s"), testbed.Resources{Memory: "512MiB", CPUs: 1, Pids: 100, Disk: "32MiB"})
	if got := kernelLimits(t, bed); got != "512 100000 100" {
		t.Errorf("the kernel holds %s", got)
	}
	wantDiskOf(t, server, "s", 32)
}
