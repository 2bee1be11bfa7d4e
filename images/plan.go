package images

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	goruntime "runtime"
	"slices"

	"ctrbox/internal/build/builder"
	"ctrbox/runtimes"
)

const (
	// format is part of every key. Raise it when the same steps come to give different layers.
	format = 1

	imagePrefix      = "localhost/ctrbox/"
	unfinishedPrefix = "localhost/ctrbox-unfinished/"

	defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// commonStep comes first in every image, because every session also runs Bash.
var commonStep = runtimes.Step{
	Title: "Everyday tools",
	Apt:   []string{"ca-certificates", "netbase", "procps", "tzdata", "unzip", "xz-utils"},
}

// plan is a recipe with its keys. Its first stage is the base.
type plan struct {
	name, key string
	stages    []stage
	env       []string
}

type stage struct {
	runtimes.Step
	key string
}

func (s *Store) plan(runtime *runtimes.Runtime) plan {
	// The default base has one key, whether it is pulled or bootstrapped.
	base := s.options.Base
	if base == Bootstrap {
		base = ""
	}
	key := hash(format, goruntime.GOARCH, base)
	p := plan{
		name:   runtime.Name,
		stages: []stage{{runtimes.Step{Title: "Debian 13"}, key}},
		env:    builder.MergeEnv([]string{defaultPath, "LANG=C.UTF-8"}, runtime.Recipe.Env),
	}
	for _, step := range slices.Concat([]runtimes.Step{commonStep}, runtime.Recipe.Steps) {
		// Only a script sees the recipe's variables, so other steps are shared whatever those are.
		var env []string
		if step.Script != "" {
			env = p.env
		}
		untitled := step
		untitled.Title = ""
		key = hash(key, untitled, env)
		p.stages = append(p.stages, stage{step, key})
	}
	p.key = hash(key, p.env, runtime.Version)
	return p
}

func (p plan) ref() string           { return imagePrefix + p.name + ":" + p.key }
func (p plan) unfinishedRef() string { return unfinishedPrefix + p.name + ":" + p.key }

func hash(parts ...any) string {
	text, err := json.Marshal(parts)
	if err != nil {
		panic(err) // The parts are plain data.
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}
