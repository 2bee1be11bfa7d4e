// Package params checks the parameters that several requests share. Each refusal names the parameter and the remedy.
package params

import (
	"maps"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/runtimes"
)

const (
	// maxEnvBytes stays under what the kernel lets a new process have.
	maxEnvBytes = 120 << 10
	// MaxPathBytes is the kernel's limit for a path.
	MaxPathBytes = 4096
)

// Runtime returns the runtime for a caller's language and ml flag.
func Runtime(language string, ml bool) (*runtimes.Runtime, error) {
	if ml && strings.TrimSpace(language) == "" {
		language = "python"
	}
	r := runtimes.Find(language)
	if r == nil || r.IsMulti() {
		choices := strings.Join(runtimes.Names(runtimes.Languages()), ", ")
		if strings.TrimSpace(language) == "" {
			return nil, fault.New(fault.InvalidArgument, "language is missing; give one of %s", choices)
		}
		return nil, fault.New(fault.InvalidArgument, "the language %.40q is unknown; use one of %s, or have the operator define it (languages)", language, choices)
	}
	if !ml {
		return r, nil
	}
	if r.Language != "python" {
		return nil, fault.New(fault.InvalidArgument, "ml is the Python ML image, and does not go with %s; leave ml out, or use python", r.Language)
	}
	return runtimes.Find("ml"), nil
}

// Choice returns a value in lower case, if the "enum" tag of the request's field allows it.
func Choice(request any, field, value string) (string, error) {
	parameter, allowed := strings.ToLower(field), api.Choices(request, field)
	lower := strings.ToLower(strings.TrimSpace(value))
	switch {
	case slices.Contains(allowed, lower):
		return lower, nil
	case lower == "":
		return "", fault.New(fault.InvalidArgument, "%s is missing; give one of %s", parameter, strings.Join(allowed, ", "))
	default:
		return "", fault.New(fault.InvalidArgument, "the %s %.40q is unknown; use one of %s", parameter, value, strings.Join(allowed, ", "))
	}
}

// Quantity is a parameter that must be positive, and has a default and a limit.
type Quantity struct {
	Name, Unit   string
	Default, Max int64
	// Setting, if not empty, is the key of the configuration that gives Max.
	Setting string
}

// Of returns the value that a caller gave, or the default for nil.
func (q Quantity) Of(value *int64) (int64, error) {
	fallback := min(q.Default, q.Max)
	switch {
	case value == nil:
		return fallback, nil
	case *value <= 0:
		return 0, fault.New(fault.InvalidArgument, "%s is %d; give a positive number of %s, or leave it out for %d", q.Name, *value, q.Unit, fallback)
	case *value > q.Max && q.Setting != "":
		return 0, fault.New(fault.TooLarge, "%s is %d, and the limit is %d %s (%s); ask for less", q.Name, *value, q.Max, q.Unit, q.Setting)
	case *value > q.Max:
		return 0, fault.New(fault.TooLarge, "%s is %d, and the limit is %d %s; ask for less", q.Name, *value, q.Max, q.Unit)
	}
	return *value, nil
}

// TTL returns a session's lifetime in seconds.
func TTL(limits config.Limits, seconds *int64) (int64, error) {
	return Quantity{"ttl", "seconds", 3600, int64(limits.TTL.Std() / time.Second), "limits.ttl"}.Of(seconds)
}

// Env returns variables as sorted NAME=value pairs.
func Env(variables map[string]string) ([]string, error) {
	var env []string
	size := 0
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return nil, fault.New(fault.InvalidArgument, `%.40q cannot name a variable in env; use a name without "=", such as API_URL`, name)
		}
		if strings.ContainsRune(variables[name], 0) {
			return nil, fault.New(fault.InvalidArgument, "the value of %.40q in env holds a NUL character, which no variable can; pass it in a file", name)
		}
		env = append(env, name+"="+variables[name])
		size += len(name) + len(variables[name]) + 2
	}
	if size > maxEnvBytes {
		return nil, fault.New(fault.TooLarge,
			"env takes %s, and the limit is %s; pass large values in files or stdin", config.Size(size), config.Size(maxEnvBytes))
	}
	return env, nil
}

// Path refuses what cannot be a path. The agent checks where it leads.
func Path(path string) error {
	switch {
	case path == "":
		return fault.New(fault.InvalidArgument, `the path is missing; give one in the workspace, such as "data.csv"`)
	case strings.ContainsRune(path, 0):
		return fault.New(fault.InvalidArgument, "the path holds a NUL character, which no file name can; remove it")
	case len(path) > MaxPathBytes:
		return fault.New(fault.TooLarge, "the path has %d bytes, and the limit is %d; choose a shorter one", len(path), MaxPathBytes)
	}
	return nil
}

// Source undoes what editors and chat put around source: a byte order mark, CRLF and one enclosing Markdown fence.
// A source with a NUL carries a binary payload, as a self-extracting script does, and keeps every byte.
func Source(source string) string {
	if strings.IndexByte(source, 0) >= 0 {
		return source
	}
	source = strings.ReplaceAll(strings.TrimPrefix(source, "\uFEFF"), "\r\n", "\n")
	opening, rest, _ := strings.Cut(strings.TrimSpace(source), "\n")
	if !strings.HasPrefix(opening, "```") && !strings.HasPrefix(opening, "~~~") {
		return source
	}
	info := strings.TrimLeft(opening, opening[:1])
	body, closed := strings.CutSuffix(rest, opening[:len(opening)-len(info)])
	if !closed || strings.Contains(info, "`") {
		return source
	}
	return strings.TrimRight(body, " \t")
}
