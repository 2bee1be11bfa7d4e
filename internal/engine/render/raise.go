package render

import (
	"fmt"

	"ctrbox/internal/api"
	"ctrbox/oci"
)

// raiseFactor is how much more a note suggests. Doubling often costs another failed call.
const raiseFactor = 4

func (x *Execution) ceiling() oci.Limits {
	if x.Ceiling == nil {
		return x.Limits
	}
	return x.Ceiling()
}

func (x *Execution) moreMemory() string {
	return x.raise("memory", x.Limits.MemoryBytes, x.ceiling().MemoryBytes, quotedSize)
}

func (x *Execution) morePids() string {
	return x.raise("pids", x.Limits.Pids, x.ceiling().Pids, func(count int64) string { return fmt.Sprint(count) })
}

func (x *Execution) moreDisk() string {
	return x.raise("disk", x.Limits.WorkspaceBytes, x.ceiling().WorkspaceBytes, quotedSize)
}

func quotedSize(bytes int64) string { return `"` + api.SizeText(bytes) + `"` }

// raise gives the call that raises a limit, as a sentence with a space before it. It is "" for a limit that is at its ceiling.
func (x *Execution) raise(name string, limit, ceiling int64, show func(int64) string) string {
	if limit >= ceiling {
		return ""
	}
	resources := fmt.Sprintf(`"resources": {%q: %s}`, name, show(min(limit*raiseFactor, ceiling)))
	if x.Session == "" {
		return fmt.Sprintf(" For more, up to %s, repeat this call with %s.", show(ceiling), resources)
	}
	return fmt.Sprintf(` For more, up to %s, call sandbox_session with {"action": "resize", "name": %q, %s}.`, show(ceiling), x.Session, resources)
}
