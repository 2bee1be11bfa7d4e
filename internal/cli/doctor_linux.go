package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/cli/doctor"
)

func doctorCommand(a *app) *cobra.Command {
	var asJSON, offline bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, ending in a real run, and give a remedy for each fault",
		Long:  "Check this host, ending in a real run, and give a remedy for each fault.\nThe exit code is 1 if there is a fault; warnings leave it 0.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var all []doctor.Check
			runChecks(command.Context(), a, offline, func(checks ...doctor.Check) {
				all = append(all, checks...)
				for _, check := range checks {
					if !asJSON {
						check.Print(stdout)
					}
				}
			})
			err, report := command.Context().Err(), doctor.NewReport(all)
			if err == nil && asJSON {
				err = printJSON(report)
			}
			if err == nil && !report.Healthy {
				return exitCode(1)
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&offline, "offline", false, "ask no registry")
	return command
}

// runChecks runs the checks in order, and skips those that an earlier fault rules out.
func runChecks(ctx context.Context, a *app, offline bool, report func(...doctor.Check)) {
	report(doctor.Programs(ctx)...)
	report(doctor.Kernel{Root: os.DirFS("/")}.Checks()...)
	if offline {
		report(doctor.Skip("registries", "--offline"))
	} else {
		report(doctor.Registries(ctx, mirrors.Read(ctx)))
	}
	stop := func(why string) { report(doctor.Skip("images", why), doctor.Skip("run", why)) }
	settings, err := a.config()
	if err != nil {
		report(doctor.Failed("configuration", err))
		stop("the configuration has a fault")
		return
	}
	report(doctor.Disk(settings.StateDir))

	server := "daemon"
	if os.Geteuid() == 0 {
		server = "server"
		checks := doctor.Containerd(ctx, settings)
		if report(checks...); !doctor.NewReport(checks).Healthy {
			stop("containerd has a fault")
			return
		}
	} else {
		const why = "only root reaches containerd; `sudo ctrbox doctor` shows it"
		report(doctor.Skip("containerd", why), doctor.Skip("snapshotter", why))
	}
	images, err := ask(ctx, a, api.ImageRequest{Action: "list"})
	if err != nil {
		report(doctor.Failed(server, err))
		stop(fmt.Sprintf("the %s does not answer", server))
		return
	}
	report(doctor.Check{Name: server, Status: doctor.OK, Detail: "it answers"}, doctor.Images(images.Ready))
	report(doctor.Toolchains(images.Ready, time.Now())...)
	if len(images.Ready) == 0 {
		report(doctor.Skip("run", "there is no image"))
		return
	}
	smallest := slices.MinFunc(images.Ready, func(a, b stored.Image) int { return cmp.Compare(a.Size, b.Size) })
	report(doctor.Run(ctx, a.opened, terminalUser, smallest.Name))
}
