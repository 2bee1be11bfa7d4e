//go:build e2e

package packages

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// stampedCrate's build script leaves a file that differs each time it runs.
var stampedCrate = testbed.Files{"build.rs": `fn main() {
	std::fs::write(std::env::var("OUT_DIR").unwrap() + "/stamp", format!("{:?}", std::time::SystemTime::now())).unwrap();
}`}

func TestAddingAPackageFetchesAndBuildsOnlyThat(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	for _, name := range []string{"first", "second"} {
		registry.AddPython(testbed.Release{Name: name, Version: "1.0"})
		registry.AddGo(testbed.Release{Name: "example.org/" + name, Version: "v1.0.0"})
		registry.AddCrate(testbed.Release{Name: name, Version: "1.0.0"}, stampedCrate)
		for _, scope := range []string{"", "@ts/"} {
			registry.AddNpm(testbed.Release{
				Name: scope + name, Version: "1.0.0", Script: "date +%N >stamp",
				Fields: testbed.Args{"bin": testbed.Args{name: "cli.js"}}, Files: testbed.Files{"cli.js": "#!/usr/bin/env node\nconsole.log('ran')"},
			})
		}
	}
	bed = bed.With(t, registry.CargoMirror(t))
	server := bed.Serve()
	const inNode = `cat node_modules/{,@ts/}first/stamp 2>/dev/null || true`
	for _, test := range []struct{ language, prefix, archive, stamp, shell, code, want string }{
		{"python", "", "first-1.0-py3-none-any.whl", "stat -c %i lib/*/*/__pycache__/first*", "first; second",
			"import first, second; print(first.__version__, second.__version__)", "1.0 1.0\n"},
		{"javascript", "", "/npm/first/-/first-1.0.0.tgz", inNode, "first; second; test -s node_modules/second/stamp",
			"console.log(require('first').version, require('second').version)", "1.0.0 1.0.0\n"},
		{"typescript", "@ts/", "ts/first/-/first-1.0.0.tgz", inNode, "first; second; test -s node_modules/@ts/second/stamp",
			"console.log(require('@ts/first').version, require('@ts/second').version)", "1.0.0 1.0.0\n"},
		{"go", "example.org/", "first/@v/v1.0.0.zip", "stat -c %i $(sed -n 's/.*first=//p' go/importcfg)", "true",
			"import (\na \"example.org/first\"\nb \"example.org/second\"\n)\nfmt.Println(a.Version, b.Version)", "v1.0.0 v1.0.0\n"},
		{"rust", "", "first/1.0.0/download", "cat cargo/target/debug/build/first*/out/stamp", "true",
			`println!("{} {}", first::VERSION, second::VERSION);`, "1.0.0 1.0.0\n"},
	} {
		t.Run(test.language, func(t *testing.T) {
			server, s := server.In(t), test.language
			inLayer := func(script string) string { return server.Shell(s, "cd /ctrbox/packages; "+script) }
			server.Create(s, test.language)
			server.Install(s, test.prefix+"first")
			fetched, stamp := registry.Requests(test.archive), inLayer("touch mine; "+test.stamp)
			server.Install(s, test.prefix+"second")
			bed.Must("cache", "clear") // The first layer goes.
			if again, now := registry.Requests(test.archive), inLayer(test.stamp); fetched == 0 || again != fetched || stamp == "" || now != stamp {
				t.Errorf("first was fetched %d times and then %d, and its stamp %q became %q", fetched, again, stamp, now)
			}
			inLayer("test ! -e mine; " + test.shell)
			testbed.PrintsExactly(test.want)(t, server.Eval(s, test.code))
		})
	}
}

func TestALayerKeepsNothingOfAPackageThatLeftTheSet(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddNpm(testbed.Release{Name: "moving", Version: "1.0.0", Script: "touch /ctrbox/packages/planted"})
	registry.AddNpm(testbed.Release{Name: "moving", Version: "2.0.0"})
	registry.AddNpm(testbed.Release{Name: "tidy", Version: "1.0.0", Script: "rm /ctrbox/packages/planted"})
	server := bed.Serve()
	for session, added := range map[string]string{"replaced": "moving@2.0.0", "removed": "tidy"} {
		server.Create(session, "javascript", testbed.WithPackages("moving@1.0.0"))
		server.Shell(session, "test -e /ctrbox/packages/planted")
		server.Install(session, added)
		server.Shell(session, "test ! -e /ctrbox/packages/planted; node -e 'require(`moving`)'")
	}
	server.Create("again", "javascript", testbed.WithPackages("moving@1.0.0"))
	server.Shell("again", "test -e /ctrbox/packages/planted")
}
