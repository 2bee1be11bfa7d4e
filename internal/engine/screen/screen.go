// Package screen decides, before a source runs, whether the security level refuses it and what the audit log notes about it.
package screen

import (
	"runtime/debug"

	"ctrbox/internal/config"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

const largeSource = 1 << 20

// Finding is the first use of a risky construct.
type Finding = runtimes.Finding

// Verdict is what the level makes of a source.
type Verdict struct {
	// Refused is the first construct that the level refuses, or nil if the source may run.
	Refused *Finding
	// Noted is what the start event lists: the destructive constructs, and at level standard all of them.
	Noted []Finding
}

// Screen is safe for concurrent use.
type Screen struct {
	level    oci.Level
	scanners map[string]func(source string) []Finding
}

// New returns the screen of a level, with the operator's patterns added to each language's own.
func New(level oci.Level, rules []config.Pattern) (*Screen, error) {
	scanners, err := config.Scanners(rules)
	if err != nil {
		return nil, err
	}
	return &Screen{level, scanners}, nil
}

// Check screens the source of a call.
func (s *Screen) Check(r *runtimes.Runtime, source string) (verdict Verdict) {
	if len(source) > largeSource {
		// Decoding its request may have left 15 times its size as garbage. Screening and wrapping must not add to that peak.
		debug.FreeOSMemory()
	}
	for _, found := range s.scanners[r.Language](source) {
		if s.level == oci.Strict || s.level == oci.Standard && found.Destructive {
			return Verdict{Refused: &found}
		}
		if found.Destructive || s.level == oci.Standard {
			verdict.Noted = append(verdict.Noted, found)
		}
	}
	return verdict
}
