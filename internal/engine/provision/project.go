package provision

import (
	"context"
	"path"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/project"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
	"ctrbox/snapshots"
)

// maxSetupOutput bounds what a reply shows of the setup phase.
const maxSetupOutput = 3 << 10

// manifestsFor returns the project that a set will have, and its manifests. Both are nil where there is none.
// old is the set's present layer, or nil.
func manifestsFor(
	ctx context.Context, wanted Wanted, installer *runtimes.Installer, earlier *runtimes.Project, old *snapshots.Hold,
) (*runtimes.Project, *runtimes.Manifests, error) {
	switch {
	case wanted.Project != nil:
		return project.Read(ctx, wanted.Workspace, installer, wanted.Project, earlier)
	case earlier == nil:
		return nil, nil, nil
	case old == nil:
		return project.Read(ctx, wanted.Workspace, installer, earlier, nil)
	}
	// A plain install keeps the project as it was installed, even if its files have been edited or removed since.
	manifests, err := old.Manifests()
	return earlier, manifests, err
}

// SetUpProject runs a project's own build steps in its session's sandbox, which has the layer attached. It returns the installer's notes.
// The steps go on if the caller's patience ends, and a repeated call waits for them.
func (p *Provider) SetUpProject(ctx context.Context, caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox, env []string) ([]string, error) {
	installed, installer := needs.Packages.Language, runtimes.Find(needs.Runtime).Installer
	command := wire.Command{
		ID:   installed.Layer + installed.Project.Folder,
		Argv: []string{"/bin/sh", path.Join(layout.Drivers, installer.Project.Script), "setup", installed.Project.Path()},
		Env:  slices.Concat(installed.ProjectEnv(installer, true), env), Timeout: p.Settings.Packages.Timeout.Std(), MaxOutput: maxSetupOutput,
	}
	outcome, err := api.AwaitJob(ctx, caller, "installing", func(ctx context.Context, progress func(string)) (sandbox.Outcome, error) {
		progress("Building the project in the session")
		return box.RunCommand(ctx, command)
	})
	if err != nil {
		return nil, err
	}
	if outcome.ExitCode == 0 {
		printed, _ := outcome.Stdout.Within(maxSetupOutput).Text()
		return slices.Collect(strings.FieldsFuncSeq(printed, func(c rune) bool { return c == '\n' })), nil
	}
	details := audit.Details{"manager": installer.Name, "project": installed.Project.Folder, "exitCode": outcome.ExitCode}
	p.Events.Record(needs.Who.Failure(audit.PackageInstall, audit.Error, details, "the project's own build failed"))
	cause := "failed. Correct that, and install the project again"
	if outcome.TimedOut {
		cause = "passed the time limit (packages.timeout)"
	} else if outcome.OutOfMemory || outcome.OutOfPids {
		cause = "reached the session's limit on memory or processes"
	}
	reason, _ := outcome.Stderr.Within(maxSetupOutput).Text()
	return nil, fault.New(fault.InstallFailed, "the dependencies are installed, but the project's own build %s:\n%s", cause, strings.TrimSpace(reason))
}
