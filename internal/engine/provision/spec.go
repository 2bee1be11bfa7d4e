package provision

import (
	"runtime"

	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/internal/config"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/seccomp"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// Spec returns the spec of a runtime's sandboxes. What differs from one sandbox or host to the next has placeholders.
func Spec(settings *config.Config, r *runtimes.Runtime) (*specs.Spec, error) {
	t := blankTemplate(settings, r)
	t.ImageEnv = r.Recipe.Env
	run := settings.StateDir + "/run"
	spec, err := oci.Spec(t.Policy(sandbox.Site{
		FirstID: 0x7000_0000, CgroupPath: "/ctrbox/STATE/SANDBOX", Folder: run + "/sandboxes/SANDBOX",
		Assets: run + "/assets/VERSION", NotifySocket: run + "/scratch/SERVER/seccomp", Sandbox: "SANDBOX",
	}))
	if err != nil {
		return nil, err
	}
	return spec, seccomp.Check(spec.Linux.Seccomp, runtime.GOARCH)
}

// CheckDeniedSyscalls refuses a name that runc would pass over without a word.
func CheckDeniedSyscalls(settings *config.Config) error {
	if len(settings.DenySyscalls) == 0 {
		return nil
	}
	_, err := Spec(settings, runtimes.Languages()[0])
	return err
}
