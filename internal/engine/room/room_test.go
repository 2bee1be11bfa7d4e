package room

import (
	"math"
	"runtime"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

func TestSizesAsModelsSendThem(t *testing.T) {
	bounds := Bounds{Usual: oci.Standard.Limits(), Ceiling: oci.Limits{MemoryBytes: 4 << 30, CPUs: 2}}
	for want, texts := range map[int64][]string{
		2048: {"2GiB", "2 GB", "2g", "2Gi", " 2G ", "2048", "2048.0", "2,048 MB", "2_048m", "2 gigabytes", "2 gigs", "2147483648 bytes", "2.048e3", "2 gibibytes"},
		1536: {"1.5GB", "1536 mebibytes"},
		103:  {".1g"},
		0:    {"", " "},
	} {
		for _, text := range texts {
			if got, err := bounds.Grant(api.Resources{Memory: text}); err != nil || got.MemoryBytes != want*mib {
				t.Errorf("%q gives %d bytes (%v)", text, got.MemoryBytes, err)
			}
		}
	}
	for code, texts := range map[fault.Code][]string{
		fault.InvalidArgument: {"lots", "-1", "0", "4", "1,5GB", "1.2.3g", "2GiB please", "NaN", "Inf", "1e999", "true", "GB"},
		fault.Blocked:         {"4097", "4294967297B", "2147483648", "1e300t", "16777216t"},
	} {
		for _, text := range texts {
			if _, err := bounds.Grant(api.Resources{Memory: text}); !fault.Is(err, code) {
				t.Errorf("%q gives %v, not %s", text, err, code)
			}
		}
	}
	for _, cpus := range []float64{0, -1, math.NaN(), math.Inf(1), 2.01} {
		if _, err := bounds.Grant(api.Resources{CPUs: &cpus}); err == nil {
			t.Errorf("%v CPUs are granted", cpus)
		}
	}
}

func TestCeilings(t *testing.T) {
	cpus := float64(runtime.NumCPU())
	for name, c := range map[string]struct {
		owner, language string
		change          func(*config.Config)
		want            oci.Limits
	}{
		"by default":       {"uid:1000", "python", func(*config.Config) {}, limits(600, cpus, 4096, 20<<10)},
		"never below ml's": {"root", "ml", func(*config.Config) {}, limits(2048, cpus, 4096, 20<<10)},
		"at strict":        {"root", "python", func(c *config.Config) { c.Security = oci.Strict }, oci.Strict.Limits()},
		"for a token":      {"token:ci", "rust", func(*config.Config) {}, limits(768, 1, 128, 1024)},
		"with a limit set": {"root", "python", func(c *config.Config) { c.Limits.Pids = 50 }, limits(600, cpus, 50, 20<<10)},
		"set for a token":  {"token:ci", "python", func(c *config.Config) { c.Limits.MaxPids = 200 }, limits(512, 1, 200, 1024)},
		"past the host":    {"root", "python", func(c *config.Config) { c.Limits.MaxMemory, c.Limits.MaxCPUs = 1<<50, 4000 }, limits(1200, cpus, 4096, 20<<10)},
	} {
		settings := config.Default()
		settings.Limits.TotalMemory = 1200 * mib
		c.change(settings)
		if got := For(settings, c.owner, runtimes.Find(c.language)).Ceiling; got != c.want {
			t.Errorf("%s: the ceiling is %+v, not %+v", name, got, c.want)
		}
	}
}

func limits(memory int64, cpus float64, pids, disk int64) oci.Limits {
	return oci.Limits{MemoryBytes: memory * mib, CPUs: cpus, Pids: pids, WorkspaceBytes: disk * mib}
}
