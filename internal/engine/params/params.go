package engine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/runtimes"
)

const (
	// maxEnvBytes stays under what the kernel lets a new process have.
	maxEnvBytes  = 120 << 10
	maxPathBytes = 4096
)

var errNoStream = fault.New(fault.InvalidArgument, "the request lacks its stream; use the ctrbox command")

// runtimeFor returns the runtime for a caller's language and ml flag.
func runtimeFor(language string, ml bool) (*runtimes.Runtime, error) {
	if ml && strings.TrimSpace(language) == "" {
		language = "python"
	}
	r := runtimes.Find(language)
	if r == nil {
		choices := strings.Join(runtimes.Names(runtimes.Languages()), ", ")
		if strings.TrimSpace(language) == "" {
			return nil, fault.New(fault.InvalidArgument, "language is missing; give one of %s", choices)
		}
		return nil, fault.New(fault.InvalidArgument, "the language %.40q is unknown; use one of %s", language, choices)
	}
	if !ml {
		return r, nil
	}
	if r.Language != "python" {
		return nil, fault.New(fault.InvalidArgument, "ml is the Python ML image, and does not go with %s; leave ml out, or use python", r.Language)
	}
	return runtimes.Find("ml"), nil
}

// choice returns a parameter's value in lower case, if it is one of those allowed.
func choice(parameter, value string, allowed ...string) (string, error) {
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

// quantity is a parameter that must be positive, and has a default and a limit.
type quantity struct {
	name, unit     string
	fallback, most int64
	// setting, if not empty, is the key that gives most.
	setting string
}

func (q quantity) of(value *int64) (int64, error) {
	switch {
	case value == nil:
		return min(q.fallback, q.most), nil
	case *value <= 0:
		return 0, fault.New(fault.InvalidArgument, "%s is %d; give a positive number of %s, or leave it out for %d", q.name, *value, q.unit, min(q.fallback, q.most))
	case *value > q.most && q.setting != "":
		return 0, fault.New(fault.TooLarge, "%s is %d, and the limit is %d %s (%s); ask for less", q.name, *value, q.most, q.unit, q.setting)
	case *value > q.most:
		return 0, fault.New(fault.TooLarge, "%s is %d, and the limit is %d %s; ask for less", q.name, *value, q.most, q.unit)
	}
	return *value, nil
}

func ttlOf(settings *config.Config, seconds *int64) (int64, error) {
	return quantity{"ttl", "seconds", 3600, int64(settings.Limits.TTL.Std() / time.Second), "limits.ttl"}.of(seconds)
}

// environment returns variables as sorted NAME=value pairs.
func environment(variables map[string]string) ([]string, error) {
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
		return nil, fault.New(fault.TooLarge, "env takes %s, and the limit is %s; pass large values in files or stdin", config.Size(size), config.Size(maxEnvBytes))
	}
	return env, nil
}

func checkPath(path string) error {
	switch {
	case path == "":
		return fault.New(fault.InvalidArgument, `the path is missing; give one in the workspace, such as "data.csv"`)
	case strings.ContainsRune(path, 0):
		return fault.New(fault.InvalidArgument, "the path holds a NUL character, which no file name can; remove it")
	case len(path) > maxPathBytes:
		return fault.New(fault.TooLarge, "the path has %d bytes, and the limit is %d; choose a shorter one", len(path), maxPathBytes)
	}
	return nil
}

// normalizeSource undoes what editors and chat put around source: a byte order mark, CRLF and one enclosing Markdown fence.
// A source with a NUL carries a binary payload, as a self-extracting script does, and keeps every byte.
func normalizeSource(source string) string {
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
