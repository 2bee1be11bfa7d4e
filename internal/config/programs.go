package config

import (
	"maps"
	"slices"

	"ctrbox/internal/api/fault"
	"ctrbox/runtimes"
)

// The further APIs that a listener can serve.
const (
	E2B     = "e2b"
	RunCode = "run_code"
)

// Template says what an E2B sandbox is made of.
type Template struct {
	// Image is "multi", "ml" or a language. Packages are that image's own language's, so Python's for the first two.
	Image    string   `toml:"image"`
	Packages []string `toml:"packages"`
	// These replace the usual limits, also above a ceiling.
	Memory Size    `toml:"memory"`
	CPUs   float64 `toml:"cpus"`
	Pids   int64   `toml:"pids"`
	Disk   Size    `toml:"disk"`
}

// builtInTemplates have the names that E2B's SDKs ask for by default.
var builtInTemplates = map[string]Template{
	"base": {},
	"code-interpreter-v1": {Packages: []string{
		"ipython", "numpy", "pandas", "matplotlib", "scipy", "scikit-learn", "seaborn", "sympy", "openpyxl", "requests", "beautifulsoup4",
	}},
}

// AllTemplates returns the operator's templates, and the built-in ones that those do not replace.
func (c *Config) AllTemplates() map[string]Template {
	all := maps.Clone(builtInTemplates)
	maps.Copy(all, c.Templates)
	return all
}

// Runtime returns the runtime of a template's sessions, or nil, and whether they start on the image with every language.
func (t Template) Runtime() (r *runtimes.Runtime, everyLanguage bool) {
	switch t.Image {
	case "", "multi":
		return runtimes.Find("python"), true
	case "ml", "ml-multi":
		return runtimes.Find("ml"), true
	}
	return runtimes.Find(t.Image), false
}

// Serves reports whether the HTTP listeners serve an API.
func (c *Config) Serves(api string) bool { return slices.Contains(c.Server.APIs, api) }

// defineLanguages makes the operator's languages known to the whole process. It comes before any setting that may name one.
func (c *Config) defineLanguages() error {
	if err := runtimes.Define(c.Languages); err != nil {
		return fault.New(fault.InvalidArgument, "in the setting languages: %v", err)
	}
	for name, language := range c.Languages {
		if language.Image != "" && c.Images.Use[name] == "" {
			use := map[string]string{name: language.Image}
			maps.Copy(use, c.Images.Use)
			c.Images.Use = use
		}
	}
	return nil
}

func (c *Config) validatePrograms() error {
	rules := []rule{{
		!slices.ContainsFunc(c.Server.APIs, func(api string) bool { return api != E2B && api != RunCode }), "server.apis", `list only "e2b" and "run_code"`,
	}}
	for name, t := range c.Templates {
		r, _ := t.Runtime()
		rules = append(rules,
			rule{r != nil && !r.IsMulti(), "templates", `give ` + name + ` the image "multi", "ml" or a language's name; images.use names an OCI image for those`},
			rule{(t.Memory == 0 || t.Memory >= 64<<20) && (t.Disk == 0 || t.Disk >= 16<<20), "templates", `give ` + name + ` sizes with their unit, like "2GiB"`},
			rule{t.CPUs >= 0 && (t.Pids == 0 || t.Pids >= 32), "templates", "give " + name + " a positive number of cpus, and at least 32 pids"})
	}
	return firstBroken(rules)
}
