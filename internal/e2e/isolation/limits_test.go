//go:build e2e

package isolation

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

// Each runaway program runs only after a bounded one has shown that its limit holds.
func TestRunawayProgramsEndInAResultThatNamesTheLimit(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, c := range []struct {
		name, bounded, holds, unbounded, note string
		// timeout is short only where nothing else ends the program.
		timeout int
	}{
		{
			name: "fork bomb", note: "limit of 100 processes", timeout: 3000,
			bounded:   "import os, time\nfor n in range(150):\n    if os.fork() == 0:\n        time.sleep(20); os._exit(0)",
			holds:     "BlockingIOError",
			unbounded: "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass",
		},
		{
			name: "memory hog", note: "memory limit of 512 MiB", timeout: 120_000,
			bounded:   "held = b'x' * (600 << 20)",
			holds:     `"oomKilled":true`,
			unbounded: "held = []\nwhile True: held.append(b'x' * (64 << 20))",
		},
		{
			name: "full disk", note: "256 MiB together", timeout: 120_000,
			bounded:   "for path in ('a', '/tmp/b', '/dev/shm/c', '/home/sandbox/d'):\n    with open(path, 'wb') as f: f.write(bytes(70 << 20))",
			holds:     "No space left",
			unbounded: "f = open('a', 'wb')\nwhile True: f.write(bytes(1 << 20))",
		},
		{
			name: "endless print", note: "limit of 24576 bytes", timeout: 3000,
			bounded:   "for _ in range(100_000): print('y')",
			holds:     `"truncated":{"stdout":200000,`,
			unbounded: "while True: print('y' * 1000)",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := server.In(t)
			if ran := server.Run("python", c.bounded); !strings.Contains(ran.Text(), c.holds) {
				t.Fatalf("the limit does not hold: %.1000s", ran.Text())
			}
			ran := server.Run("python", c.unbounded, testbed.Args{"timeout": c.timeout})
			if testbed.HasNote(t, ran, c.note); ran.ExitCode == 0 {
				t.Errorf("%.1000s", ran.Text())
			}
			testbed.PrintsExactly("next\n")(t, server.Run("python", "print('next')"))
		})
	}
}

func peakMemory(server *testbed.Server) int64 {
	server.T.Helper()
	peak := host.Number(fmt.Sprintf("/proc/%d/status", server.Process.Pid), "VmHWM:") << 10
	if peak == 0 {
		server.T.Fatal("the server's peak memory cannot be read")
	}
	return peak
}

func TestGarbageIsCollectedWithinTheMemoryLimit(t *testing.T) {
	server := testbed.New(t).Serve()
	for language, code := range map[string]string{
		"javascript": "let kept; for (let round = 0; round < 6; round++) { kept = []; for (let i = 0; i < 1.5e6; i++) kept.push({i, s: [i]}) }\nconsole.log('ok')",
		"go": `kept := bytes.Repeat([]byte("ok"), 150<<20)
for range 600 { runtime.KeepAlive(bytes.Repeat([]byte{1}, 1<<20)) }; fmt.Println(string(kept[:2]))`,
	} {
		testbed.PrintsExactly("ok\n")(t, server.Run(language, code, testbed.Args{"timeout": 150_000}))
	}
}

func TestOutputDoesNotGrowTheServer(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Run("python", "1")
	before := peakMemory(server)
	if ran := server.Run("python", "for _ in range(300): print('x' * 999_999)"); ran.Truncated == nil || ran.Truncated.Stdout != 300_000_000 {
		t.Fatalf("%.300s", ran.Text())
	}
	if grown := peakMemory(server) - before; grown > 10<<20 {
		t.Errorf("the server grew by %d bytes", grown)
	}
}

func TestRepliesStayWithinWhatClientsTake(t *testing.T) {
	server := testbed.New(t).Serve()
	const noisy = "import sys\nfor s in (sys.stdout, sys.stderr): s.write('\\x01<\"' * 400_000)\n'\\x02' * 400_000"
	for most, args := range map[int]testbed.Args{101_000: nil, 900_000: {"maxOutput": 256 << 10}} {
		ran := server.Run("python", noisy, args)
		if ran.Bytes > most || ran.Bytes < most/2 || ran.Truncated == nil || ran.Truncated.Stderr != 1_200_000 || ran.Result == "" {
			t.Errorf("%d bytes, where %d fit: %+v", ran.Bytes, most, ran.Truncated)
		}
		testbed.HasNote(t, ran, "cut")
	}
	testbed.PrintsExactly(strings.Repeat("x", 256<<10))(t, server.Run("python", "print('x' * (256 << 10), end='')", testbed.Args{"maxOutput": 256 << 10}))
}

func TestRequestsPastALimitAreRefusedCheaply(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Run("bash", ":")
	before := peakMemory(server)
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "stdin": strings.Repeat("x", 200<<20)},
		"too_large", "64 MiB", "limits.request")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": strings.Repeat("x\n", 21<<20)}, "too_large", "4 MiB", "limits.code")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": strings.Repeat("x", 4<<20+1)}, "too_large", "4 MiB")
	if grown := peakMemory(server) - before; grown > 128<<20 {
		t.Errorf("the server grew by %d MiB", grown>>20)
	}
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "timeout": 3_600_001}, "too_large", "3600000")
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "maxOutput": 1 << 20}, "too_large", "262144")
	server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "a", "language": "bash", "ttl": 31 * 86400}, "too_large", "2592000")
	testbed.PrintsExactly("20971520\n")(t, server.Run("bash", "wc -c", testbed.Args{"stdin": strings.Repeat("x", 20<<20)}))
}

func TestABurstWaitsInABoundedQueue(t *testing.T) {
	server := testbed.New(t, "CTRBOX_POOL_MAX=1", "CTRBOX_LIMITS_QUEUE=2").Serve()
	server.Run("bash", ":")
	testbed.Eventually(t, "the sandbox is scrubbed", func() bool { return testbed.PoolStats(server).Available == 1 })
	blocker := server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 600", "timeout": 600_000})
	testbed.Eventually(t, "the sandbox is taken", func() bool {
		stats := testbed.PoolStats(server)
		return stats.InUse == 1 && stats.Hits+stats.Misses == 2
	})
	replies := make(chan mcpclient.Reply, 3)
	for range cap(replies) {
		call := server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "echo served"})
		go func() {
			reply, _ := call.Reply(t.Context())
			replies <- reply
		}()
	}
	testbed.Contains(t, (<-replies).Text(), "busy: ", "limits.queue")
	if err := blocker.Cancel(); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		testbed.PrintsExactly("served\n")(t, (<-replies).Execution())
	}
}

func TestSandboxesAreAdmittedByMemory(t *testing.T) {
	server := testbed.New(t, "CTRBOX_LIMITS_TOTAL_MEMORY=200MiB").Serve()
	server.Create("hog", "python")
	testbed.PrintsExactly("")(t, server.Eval("hog", "held = b'x' * (150 << 20)"))
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":"}, "busy", "memory", "destroy sessions")
	server.Act("destroy", "hog")
	testbed.PrintsExactly("fits\n")(t, server.Run("bash", "echo fits"))
}

func TestThePoolWarmsEachLanguageAndServesFromIt(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_POOL_MIN=1", "CTRBOX_POOL_MIN_BY_LANGUAGE=py=2,rust=0")
	server := bed.Serve()
	testbed.Eventually(t, "the pool is warm", func() bool { return testbed.PoolStats(server).Available == 6 })
	if got := fmt.Sprint(testbed.PoolStats(server).ByLanguage); got != "map[bash:1 go:1 javascript:1 python:2 typescript:1]" {
		t.Error(got)
	}
	server.Run("python", "1")
	server.Create("warm", "javascript")
	server.Run("rust", "let _x = 1;")
	if stats := testbed.PoolStats(server); stats.Hits != 2 || stats.Misses != 1 || stats.Unhealthy != 0 {
		t.Errorf("%+v", stats)
	}
	testbed.Eventually(t, "the session's sandbox is replaced", func() bool { return testbed.PoolStats(server).ByLanguage["javascript"] == 1 })
	testbed.Eventually(t, "the pool counts every running sandbox but the session's", func() bool {
		stats, pooled := testbed.PoolStats(server), len(bed.Census()["tasks"])-1
		return stats.Total == pooled && stats.Healthy == pooled && stats.Available == pooled && stats.InUse == 0
	})
}

func TestThePoolCountsAndReplacesASandboxThatDies(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_POOL_MIN_BY_LANGUAGE=bash=1", "CTRBOX_POOL_CHECK_EVERY=200ms")
	server := bed.Serve()
	testbed.Eventually(t, "the pool is warm", func() bool { return testbed.PoolStats(server).Available == 1 })
	first := bed.Census()["tasks"][0]
	bed.End(syscall.SIGKILL, bed.Processes(first)...)
	testbed.Eventually(t, "one sandbox has failed its check, and another runs", func() bool {
		stats, running := testbed.PoolStats(server), bed.Census()["tasks"]
		return stats.Unhealthy == 1 && stats.Healthy == 1 && len(running) == 1 && running[0] != first
	})
}
