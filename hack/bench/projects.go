package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/guest/layout"
)

// ecosystem describes made-up packages, and a project that depends on them.
type ecosystem struct {
	language string
	// publish adds a package whose code is many copies of function, and returns its name and its line in a manifest.
	publish  func(r *testbed.Registry, name, code string) (spec, line string)
	function string
	// manifest has a place for those lines. lock writes the lock file, and install is the usual command of a new checkout.
	file, manifest, lock, install string
}

var ecosystems = []ecosystem{
	{
		language: "python", function: "def f%d(x):\n    return [x * %[1]d for _ in range(x)]\n",
		publish: func(r *testbed.Registry, name, code string) (string, string) {
			r.AddPython(testbed.Release{Name: name, Version: "1.0", Code: code})
			return name, fmt.Sprintf("%q,", name)
		},
		file: "pyproject.toml", manifest: "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = [%s]\n",
		lock: "uv lock", install: "uv sync --locked",
	},
	{
		language: "javascript", function: "exports.f%d = (x) => x * %[1]d;\n",
		publish: func(r *testbed.Registry, name, code string) (string, string) {
			r.AddNpm(testbed.Release{Name: name, Version: "1.0.0", Code: code})
			return name, fmt.Sprintf(`%q: "1",`, name)
		},
		file: "package.json", manifest: `{"dependencies": {%s "last": "npm:large0@1"}}`, lock: "npm install --no-audit", install: "npm ci --no-audit",
	},
	{
		language: "go", function: "func F%d(x int) int { return x * %[1]d }\n",
		publish: func(r *testbed.Registry, name, code string) (string, string) {
			r.AddGo(testbed.Release{Name: "example.org/" + name, Version: "v1.0.0", Code: code})
			return "example.org/" + name, "require example.org/" + name + " v1.0.0\n"
		},
		file: "go.mod", manifest: "module app\ngo 1.24\n%s", lock: "go mod download all", install: "go mod download",
	},
	{
		language: "rust", function: "pub fn f%d(x: u64) -> String { (x * %[1]d).to_string() }\n",
		publish: func(r *testbed.Registry, name, code string) (string, string) {
			r.AddCrate(testbed.Release{Name: name, Version: "1.0.0", Code: code}, nil)
			return name, name + " = '1'\n"
		},
		file: "Cargo.toml", manifest: "[package]\nname = 'app'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n[dependencies]\n%s",
		lock: "cargo fetch", install: "cargo fetch --locked",
	},
}

func measureInstalls(b *bench) {
	registry := testbed.NewRegistry()
	b.Cleanup(registry.Close)
	settings := append(registry.Env(), registry.CargoMirror(b))
	bed := b.bed(settings...)
	server := serve(bed)
	for _, e := range ecosystems {
		if !slices.Contains(b.languages, e.language) {
			continue
		}
		var code, lines strings.Builder
		for i := range 500 {
			fmt.Fprintf(&code, e.function, i)
		}
		var ten []string
		for i := range 10 {
			spec, line := e.publish(registry, fmt.Sprint("large", i), code.String())
			ten = append(ten, spec)
			lines.WriteString(line)
		}
		b.repeatProject(server, b.baseline(bed, e.language), e, fmt.Sprintf(e.manifest, &lines), settings)

		var added, alone samples
		for range b.times(7) {
			for side, have := range map[*samples][]string{&added: ten, &alone: nil} {
				small, _ := e.publish(registry, fmt.Sprint("small", b.next()), "")
				server.Create("s", e.language, testbed.WithPackages(have...))
				time.Sleep(refillTime)
				side.time(func() { server.Install("s", small) })
				server.Act("destroy", "s")
			}
		}
		b.compare(e.language+": adding a small package to ten over installing it alone", "ms", added.median(), alone.median(), atMost(1.5))
	}
}

func (b *bench) repeatProject(server *testbed.Server, base *baseline, e ecosystem, manifest string, settings []string) {
	const project = layout.Workspace + "/app"
	folder := base.chroot + project
	testbed.WriteHostFile(b, filepath.Join(folder, e.file), manifest)
	testbed.WriteHostFile(b, filepath.Join(folder, "lib.rs"), "")
	// Cargo's settings name a folder on the host.
	cargoHome := strings.TrimPrefix(settings[len(settings)-1], "CARGO_HOME=")
	b.check(os.CopyFS(base.chroot+cargoHome, os.DirFS(cargoHome)))
	own := func(command string) time.Duration {
		for _, installed := range []string{".venv", "node_modules"} {
			b.check(os.RemoveAll(filepath.Join(folder, installed)))
		}
		_, took := base.runCommands(project, settings, strings.Fields(command))
		return took
	}
	own(e.lock)
	own(e.install)
	files := testbed.Files{}
	entries, err := os.ReadDir(folder)
	b.check(err)
	for _, entry := range entries {
		if content, err := os.ReadFile(filepath.Join(folder, entry.Name())); err == nil {
			files[entry.Name()] = string(content)
		}
	}

	var ours, plain, container samples
	for i := range b.times(10) + 1 {
		server.Create("s", e.language)
		testbed.WriteFiles(server, "s", "app", files)
		time.Sleep(refillTime)
		ours.time(func() {
			if cached := server.InstallProject("s", "app").Cached; cached != (i > 0) {
				b.Fatalf("install %d has cached: %t", i, cached)
			}
		})
		server.Act("destroy", "s")
		time.Sleep(refillTime)
		plain.add(own(e.install))
		container.add(base.containerStart())
	}
	b.Logf("%s: %s takes %.0f ms, and a container's start %.0f ms", e.language, e.install, plain.median(), container.median())
	b.compare(e.language+": a repeated project install over the larger of a container's start and a quarter of "+e.install, "ms",
		ours[1:].median(), max(container.median(), plain.median()/4), atMost(1))
}
