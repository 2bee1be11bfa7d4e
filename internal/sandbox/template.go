package sandbox

import (
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"strings"

	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// noLeakCheck turns off the part of AddressSanitizer that needs ptrace. It would fail every program at its exit.
const noLeakCheck = "ASAN_OPTIONS=detect_leaks=0"

// plainOutput asks tools for no colours, and for few frames of a progress bar. NO_COLOR would do that too, but changes the results of many projects' tests.
var plainOutput = []string{"TERM=dumb", "TQDM_MININTERVAL=10"}

// Template is what all sandboxes of one kind have in common.
type Template struct {
	Runtime *runtimes.Runtime
	// Limits are the level's, raised by LimitsFor, or those that a caller has asked for.
	Limits       oci.Limits
	DenySyscalls []string
	// NoSetID is for a sandbox that writes to the host's folders.
	NoSetID bool
	// ImageEnv is the image's own environment.
	ImageEnv []string
	Root     *rootfs.Root
}

// LimitsFor raises a level's limits to what a runtime's toolchain needs.
func LimitsFor(r *runtimes.Runtime, level oci.Limits) oci.Limits {
	level.MemoryBytes, level.Pids = max(level.MemoryBytes, r.MinMemoryBytes), max(level.Pids, r.MinPids)
	return level
}

// ScratchBytes is how much a sandbox's places in memory hold together.
func ScratchBytes(limits oci.Limits) int64 { return limits.MemoryBytes / 2 }

// Site is where on the host a sandbox lives.
type Site struct {
	FirstID                       uint32
	CgroupPath, Folder            string
	Assets, NotifySocket, Sandbox string
}

// Policy returns the policy of the sandbox at a site.
func (t *Template) Policy(site Site) oci.Policy {
	shell := runtimes.Find("bash")
	boot, _ := json.Marshal(wire.Boot{Driver: wire.Driver(t.Runtime.Driver), Shell: wire.Driver(shell.Driver), NoSetID: t.NoSetID})
	return oci.Policy{
		Role: oci.Sandbox, Limits: t.Limits, FirstID: site.FirstID, CgroupPath: site.CgroupPath, Arch: runtime.GOARCH,
		Args: []string{layout.Agent, string(boot)}, Env: t.env(), Binds: folder(site.Folder).binds(site.Assets),
		Syscalls: t.Runtime.Syscalls, DenySyscalls: t.DenySyscalls, NoSetID: t.NoSetID,
		NotifySocket: site.NotifySocket, NotifyMetadata: site.Sandbox,
	}
}

func runtimeEnv(r *runtimes.Runtime, limits oci.Limits) []string {
	return r.Variables(min(runtime.NumCPU(), int(math.Ceil(limits.CPUs))), limits.MemoryBytes)
}

// variables layers the defaults, the image's variables, the sandbox's identity and the runtime's own.
func (t *Template) variables() map[string]string {
	layers := slices.Concat([]string{"PATH=" + defaultPath, "LANG=C.UTF-8", noLeakCheck}, plainOutput, t.ImageEnv,
		[]string{"HOME=" + layout.Home, "USER=" + layout.User, "LOGNAME=" + layout.User}, runtimeEnv(t.Runtime, t.Limits))
	values := map[string]string{}
	for _, variable := range layers {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	commands := layout.Packages + "/bin:"
	if t.Runtime.Runs(runtimes.Find("javascript")) {
		// Another ecosystem's bin folder hides npm's link to this one.
		commands += layout.Packages + "/node_modules/.bin:"
	}
	values["PATH"] = commands + values["PATH"] + ":" + layout.Home + "/.local/bin"
	return values
}

func (t *Template) env() []string {
	values := t.variables()
	env := make([]string, 0, len(values))
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env
}
