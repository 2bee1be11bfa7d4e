package room

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
)

// sizeForm is a number and a unit: "2g", "1.5 GB", "512Mi", "2 gigabytes". Every unit is a power of 1,024, as in the settings.
var sizeForm = regexp.MustCompile(`^(\d{1,3}(?:,\d{3})+|[\d.]+(?:e\+?\d+)?)\s*(|b|bytes?|[kmgt]i?b?|(?:kilo|mega|giga|tera|[kmgt][ie]bi)bytes?|megs?|gigs?)$`)

// quantity is one field of resources, with its bounds.
type quantity struct {
	name           string
	least, ceiling float64
	// setting is what holds the ceiling.
	setting string
	show    func(float64) string
}

// Grant returns the resources that a call asks for, or refuses them. Above a ceiling the fault is Blocked.
func (b Bounds) Grant(asked api.Resources) (granted sandbox.Resources, _ error) {
	bytes := func(n float64) string { return api.SizeText(int64(min(n, 1<<62))) }
	number := func(n float64) string { return strconv.FormatFloat(n, 'g', 12, 64) }
	// With less than the least, an interpreter would not start, or would hold up the pool for long while it does.
	memory := quantity{"memory", min(64*mib, float64(b.Usual.MemoryBytes)), float64(b.Ceiling.MemoryBytes), "limits.max_memory", bytes}
	cpus := quantity{"cpus", min(0.1, b.Usual.CPUs), b.Ceiling.CPUs, "limits.max_cpus", number}
	pids := quantity{"pids", 32, float64(b.Ceiling.Pids), "limits.max_pids", number}
	disk := quantity{"disk", 16 * mib, float64(b.Ceiling.WorkspaceBytes), "limits.max_workspace", bytes}
	if b.hostMemory {
		memory.setting = "limits.max_memory, cut to limits.total_memory and the host's memory"
	}
	if b.hostCPUs {
		cpus.setting = "limits.max_cpus, cut to the host's CPUs"
	}
	var errs [4]error
	granted.MemoryBytes, errs[0] = memory.size(asked.Memory)
	if asked.CPUs != nil {
		granted.CPUs, errs[1] = *asked.CPUs, cpus.check(*asked.CPUs, "")
	}
	if asked.Pids != nil {
		granted.Pids, errs[2] = *asked.Pids, pids.check(float64(*asked.Pids), "")
	}
	granted.WorkspaceBytes, errs[3] = disk.size(asked.Disk)
	return granted, cmp.Or(errs[:]...)
}

// size returns 0 for an empty text. It rounds up to whole MiB.
func (q quantity) size(text string) (int64, error) {
	written := strings.ToLower(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
	if written == "" {
		return 0, nil
	}
	var digits, unit string
	if parts := sizeForm.FindStringSubmatch(written); parts != nil {
		digits, unit = strings.ReplaceAll(parts[1], ",", ""), parts[2]
	}
	count, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument, `resources.%s is %.40q, which is not a size; write it like "2GiB", or as a number of MiB`, q.name, text)
	}
	hint := ""
	if unit == "" {
		unit, hint = "m", `. A bare number counts MiB, so give a unit, like "2GiB", if you meant another`
	}
	bytes := math.Ceil(math.Ldexp(count, 10*strings.IndexByte("bkmgt", unit[0])))
	return int64(min(math.Ceil(bytes/mib)*mib, q.ceiling)), q.check(bytes, hint)
}

func (q quantity) check(value float64, hint string) error {
	switch {
	case value > q.ceiling:
		return fault.New(fault.Blocked, "resources.%s is %s, and the ceiling is %s (%s); ask for less, or have the operator raise it%s",
			q.name, q.show(value), q.show(q.ceiling), q.setting, hint)
	case value >= q.least:
		return nil
	}
	return fault.New(fault.InvalidArgument, "resources.%s is %s, and the least is %s; ask for more, or leave it out%s",
		q.name, q.show(value), q.show(q.least), hint)
}
