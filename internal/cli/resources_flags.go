package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
)

// addResourceFlags adds a flag for each limit. A one-shot has no disk.
func addResourceFlags(command *cobra.Command, resources *api.Resources, withDisk bool) {
	flags := command.Flags()
	flags.StringVar(&resources.Memory, "memory", "", `the memory limit, such as "2GiB"`)
	flags.Func("cpus", "the CPU limit, a `number` such as 1.5", func(text string) error {
		cpus, err := strconv.ParseFloat(text, 64)
		resources.CPUs = &cpus
		return err
	})
	flags.Func("pids", "the limit on the `number` of processes and threads", func(text string) error {
		pids, err := strconv.ParseInt(text, 10, 64)
		resources.Pids = &pids
		return err
	})
	if withDisk {
		flags.StringVar(&resources.Disk, "disk", "", `the size of the workspace's disk, such as "10GiB"`)
	}
}
