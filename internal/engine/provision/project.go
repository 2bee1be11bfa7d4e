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

// inTurn runs each pair of its arguments, a script and a project's folder, until one fails.
const inTurn = `while [ $# -gt 0 ]; do /bin/sh "$1" setup "$2" || exit; shift 2; done`

// SetUpProjects runs the own build steps of some ecosystems' projects in their session's sandbox, which has the layers attached.
// It returns the installers' notes. The steps go on if the caller's patience ends. They are one command, so that a repeated call waits for them.
func (p *Provider) SetUpProjects(
	ctx context.Context, caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox, ecosystems []*runtimes.Runtime, env []string,
) ([]string, error) {
	own := runtimes.Find(needs.Runtime)
	command := wire.Command{
		Argv: []string{"/bin/sh", "-c", inTurn, "sh"}, Env: slices.Concat(needs.Packages.ProjectEnv(own, true), env),
		Timeout: p.Settings.Packages.Timeout.Std(), MaxOutput: maxSetupOutput,
	}
	var managers, folders []string
	// A Python package's build may call the other toolchains, so it comes last.
	for _, manager := range []string{"cargo", "go", "npm", "pip"} {
		if r := own.ForManager(manager); slices.Contains(ecosystems, r) {
			installed := needs.Packages.Of(own, r)
			command.ID += installed.Layer + installed.Project.Folder
			command.Argv = append(command.Argv, path.Join(layout.Drivers, r.Installer.Project.Script), installed.Project.Path())
			managers, folders = append(managers, r.Installer.Name), append(folders, installed.Project.Folder)
		}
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
	details := audit.Details{"manager": strings.Join(managers, " "), "project": strings.Join(slices.Compact(folders), " "), "exitCode": outcome.ExitCode}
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
