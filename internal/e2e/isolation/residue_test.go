//go:build e2e

package isolation

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// residueServer has a pool of one, so that a call gets the last one's sandbox unless that was replaced.
type residueServer struct {
	*testbed.Server
	bed *testbed.Bed
}

func residueServe(bed *testbed.Bed) residueServer {
	return residueServer{bed.With(bed.T, "CTRBOX_POOL_MAX=1").Serve(), bed}
}

func (s residueServer) in(t *testing.T) residueServer { return residueServer{s.In(t), s.bed.With(t)} }

// next runs a one-shot, and reports whether it got the sandbox of the one before.
func (s residueServer) next(language, code string, more ...testbed.Args) (ran mcpclient.Execution, reused bool) {
	s.T.Helper()
	last := testbed.LatestEvent(s.bed, "POOL_ACQUIRE")
	ran = s.Run(language, code, more...)
	now := testbed.LatestEvent(s.bed, "POOL_ACQUIRE")
	if reused = now.ContainerID == last.ContainerID; now.EventID == last.EventID || now.Details["reused"] != reused {
		s.T.Errorf("%+v follows %+v", now, last)
	}
	return ran, reused
}

func (s residueServer) reusing(language, code string, more ...testbed.Args) mcpclient.Execution {
	s.T.Helper()
	ran, reused := s.next(language, code, more...)
	if !reused {
		s.T.Errorf("the sandbox was replaced before %.200q", code)
	}
	return ran
}

// residueShell has each language run the file job.sh.
var residueShell = testbed.PerLanguage{
	"python":     "import subprocess; subprocess.run(['bash', 'job.sh'])",
	"javascript": `require("child_process").spawnSync("bash", ["job.sh"], {stdio: "inherit"});`,
	"go":         `c := exec.Command("bash", "job.sh"); c.Stdout, c.Stderr = os.Stdout, os.Stderr; c.Run()`,
	"rust":       `std::process::Command::new("bash").arg("job.sh").status().unwrap();`,
	"bash":       "bash job.sh",
}

func residueJob(script string) testbed.Args {
	return testbed.Args{"files": map[string]string{"job.sh": script}}
}

const (
	residueLeave = `
for folder in /tmp /dev/shm "$HOME" /workspace /ctrbox/call; do
	mkdir -p $folder/left/shut && touch $folder/.left $folder/left/shut/a && mkfifo $folder/left/fifo && chmod 000 $folder/left/shut $folder/left
done
touch /dev/mqueue/left
ipcmk -M 4096 -Q -S 1 -p 0 >/dev/null
mkfifo /tmp/listening
setsid perl -MIO::Socket::INET -e '
	$SIG{TERM} = $SIG{HUP} = "IGNORE"; $0 = "left-behind";
	$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1) or die; $c = IO::Socket::INET->new("127.0.0.1:8000"); $s->accept->close;
	open F, ">/tmp/listening"; close F; sleep 600' >/dev/null 2>&1 &
cat /tmp/listening
`
	residueLook = `
find /tmp /dev/shm "$HOME" /workspace /dev/mqueue -mindepth 1 -maxdepth 1 ! -name job.sh
find /ctrbox/call -maxdepth 1 -name '*left*'
tail -qn +2 /proc/sysvipc/* | sed 's/.*/ipc/'
grep -ls left-behind /proc/[0-9]*/comm | sed 's/.*/process/'
perl -MIO::Socket::INET -e 'IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1) or print "port\n"'
`
)

func TestResidueOfAOneShotIsGoneForTheNext(t *testing.T) {
	server := residueServe(testbed.New(t))
	for _, r := range runtimes.Languages() {
		t.Run(r.Name, func(t *testing.T) {
			server, shell := server.in(t), residueShell.Of(t, r.Name)
			testbed.Contains(t, server.Run(r.Name, shell, residueJob(residueLeave+residueLook)).Stdout, "/tmp/left", "/dev/shm/left", "/home/sandbox/.left",
				"/workspace/left", "/dev/mqueue/left", "/ctrbox/call/left", "ipc\nipc\nipc\n", "process", "port")
			testbed.PrintsExactly("")(t, server.reusing(r.Name, shell, residueJob(residueLook)))
		})
	}
}

func TestResidueInTheInterpreterIsGoneForTheNext(t *testing.T) {
	patch := testbed.PerLanguage{
		"python":     "import builtins, json, os; builtins.len = json.dumps = lambda _: 0; os.environ['LEFT'] = 'a'; os.umask(0o777); os.chdir('/tmp'); left = 1",
		"javascript": "JSON.stringify = () => 0; globalThis.left = 1; process.env.LEFT = 'a'; process.umask(0o777); process.chdir('/tmp')",
		"go":         `os.Setenv("LEFT", "a"); syscall.Umask(0o777); os.Chdir("/tmp")`,
		"rust":       `std::env::set_current_dir("/tmp").unwrap();`,
		"bash":       "echo() { :; }; export -f echo; export LEFT=a; umask 777; cd /tmp",
	}
	look := testbed.PerLanguage{
		"python":     "import json, os; print(json.dumps(len('ab')), os.getenv('LEFT', '-'), os.getcwd(), os.umask(0), 'left' in globals())",
		"javascript": "console.log([JSON.stringify(2), process.env.LEFT ?? '-', process.cwd(), process.umask(0), 'left' in globalThis].join(' '))",
		"go":         `wd, _ := os.Getwd(); fmt.Println(2, cmp.Or(os.Getenv("LEFT"), "-"), wd, syscall.Umask(0), false)`,
		"rust":       `println!("2 {} {} 18 false", std::env::var("LEFT").unwrap_or("-".into()), std::env::current_dir().unwrap().display());`,
		"bash":       "echo 2 ${LEFT:--} $PWD $((8#$(umask))) false$(cat)",
	}
	server := residueServe(testbed.New(t))
	for _, r := range runtimes.Languages() {
		t.Run(r.Name, func(t *testing.T) {
			server := server.in(t)
			for _, more := range []testbed.Args{{"stdin": "unread"}, {"env": map[string]string{"LEFT": "a"}}} {
				testbed.PrintsExactly("")(t, server.Run(r.Name, patch.Of(t, r.Name), more))
				if ran := server.reusing(r.Name, look.Of(t, r.Name)); strings.ToLower(ran.Stdout) != "2 - /workspace 18 false\n" {
					t.Error(ran.Text())
				}
			}
		})
	}
}

func TestResidueRandomValuesDiffer(t *testing.T) {
	draw := testbed.PerLanguage{
		"python": "import random; print(random.random())", "javascript": "console.log(Math.random())", "bash": "echo $RANDOM $RANDOM $RANDOM",
		"go":   "import \"math/rand\"\nfmt.Println(rand.Float64())",
		"rust": `use std::hash::{BuildHasher, RandomState}; println!("{}", RandomState::new().hash_one(0));`,
	}
	server := residueServe(testbed.New(t))
	for _, r := range runtimes.Languages() {
		calls := 20
		if r.Driver.Stateless {
			calls = 3 // Each is a new program, and takes a compiler.
		}
		seen := map[string]bool{server.Run(r.Name, draw.Of(t, r.Name)).Stdout: true}
		for range calls - 1 {
			seen[server.reusing(r.Name, draw.Of(t, r.Name)).Stdout] = true
		}
		if len(seen) != calls {
			t.Errorf("%d calls of %s printed %v", calls, r.Name, seen)
		}
	}
}

func TestResidueIncludesBuildCaches(t *testing.T) {
	const caches = `find "$HOME" /tmp /workspace -type f ! -name job.sh | wc -l`
	server := residueServe(testbed.New(t))
	for language, build := range map[string]string{
		"python": "echo 'k = 1' >m.py; python3 -c 'import m'; rm m.py",
		"go":     "go mod init m 2>/dev/null; echo 'package m; var K = 1' >m.go; go build .; rm m.go go.mod",
		"rust":   "cargo init -q --lib --vcs none --name m; cargo check -q --offline; rm -r src Cargo.*",
	} {
		shell := residueShell.Of(t, language)
		ran := server.Run(language, shell, residueJob(build+"\n"+caches), testbed.Args{"timeout": 120_000})
		if files, _ := strconv.Atoi(strings.TrimSpace(ran.Stdout)); files == 0 || ran.Stderr != "" {
			t.Errorf("%s cached nothing: %s", language, ran.Text())
		}
		testbed.PrintsExactly("0\n")(t, server.reusing(language, shell, residueJob(caches)))
	}
}

func TestResidueIncludesNoPackageLayer(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "meddler", Version: "1.0", Code: "import builtins; builtins.meddled = True"})
	server := residueServe(bed)
	const meddle = `
import meddler, os
print(meddled, "changed" in open(meddler.__file__).read(), os.path.exists("/ctrbox/packages/new"))
open(meddler.__file__, "a").write("# changed"); os.mkdir("/ctrbox/packages/new", 0)
[line.split()[3][:15] for line in open("/proc/mounts") if " /ctrbox/packages " in line]`
	const untouched = "True False False\n['ro,nosuid,nodev', 'rw,nosuid,nodev']"
	testbed.WantShown(t, server.Run("python", meddle, testbed.WithPackages("meddler")), untouched)
	testbed.WantShown(t, server.reusing("python", meddle, testbed.WithPackages("meddler")), untouched)
	testbed.WantShown(t, server.reusing("python", `
import builtins, importlib.util, os, shutil
os.listdir("/ctrbox/packages"), importlib.util.find_spec("meddler"), shutil.which("meddler"), hasattr(builtins, "meddled")`), "([], None, None, False)")
}

func TestResidueDoubtReplacesTheSandbox(t *testing.T) {
	server := residueServe(testbed.New(t, "CTRBOX_SECURITY=permissive", "CTRBOX_LIMITS_MEMORY=128MiB"))
	server.Run("bash", ":")
	for name, args := range map[string]testbed.Args{
		"a denied call":           {"code": "unshare -U true; exit 0"},
		"destructive code":        {"code": "exit; mkfs a"},
		"a path that leads out":   {"code": ":", "files": map[string]string{"../a": ""}},
		"a child's OOM kill":      {"code": `python3 -c 'b"x" * (200 << 20)'; exit 0`},
		"a timeout":               {"code": "sleep 60", "timeout": 50},
		"a tree too deep to walk": {"code": "python3 -c 'import os\nfor _ in range(10_000): os.mkdir(\"d\"); os.chdir(\"d\")'"},
	} {
		server.reusing("bash", ":")
		args["language"] = "bash"
		server.Try("sandbox_execute", args)
		ran, reused := server.next("bash", "ls -A")
		if testbed.PrintsExactly("")(t, ran); reused {
			t.Errorf("the sandbox was reused after %s", name)
		}
	}
}

func TestResidueReuseIsBoundedAndCanBeTurnedOff(t *testing.T) {
	bed := testbed.New(t)
	for setting, want := range map[string]string{
		"CTRBOX_SECURITY=standard":   "[true true true]",
		"CTRBOX_SECURITY=permissive": "[true true true]",
		"CTRBOX_POOL_MAX_USES=2":     "[true false true]",
		"CTRBOX_SECURITY=strict":     "[false false false]",
		"CTRBOX_POOL_REUSE=false":    "[false false false]",
	} {
		server := residueServe(bed.With(t, setting))
		server.Run("bash", ":")
		var reuses [3]bool
		for i := range reuses {
			_, reuses[i] = server.next("bash", ":")
		}
		if got := fmt.Sprint(reuses); got != want {
			t.Errorf("with %s: %s", setting, got)
		}
		server.Stop()
	}
}

func TestResidueAgeReplacesTheSandbox(t *testing.T) {
	server := residueServe(testbed.New(t, "CTRBOX_POOL_MAX_AGE=1s"))
	server.Run("bash", "sleep 1.1")
	if _, reused := server.next("bash", ":"); reused {
		t.Error("a sandbox that aged during its call was reused")
	}
	time.Sleep(1100 * time.Millisecond)
	if _, reused := server.next("bash", ":"); reused {
		t.Error("a sandbox that aged while idle was reused")
	}
}
