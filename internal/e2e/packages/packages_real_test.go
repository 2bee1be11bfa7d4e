//go:build e2e

package packages

import (
	"slices"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// TestPackagesFromRealRegistries uses each set in a session, on the user's own manifest from bash, and in a one-shot.
func TestPackagesFromRealRegistries(t *testing.T) {
	for language, test := range map[string]struct {
		packages   []string
		code, want string
		files      map[string]string
		command    string
	}{
		"python": {
			// A native wheel, a source package in C, and a command.
			packages: []string{"ujson", "crcmod==1.7", "pytest"},
			code:     "import crcmod._crcfunext as c, ujson; print(ujson.dumps([c.__file__[-3:]]))", want: `[".so"]`,
			files: map[string]string{"test_it.py": "import ujson\ndef test_it(): assert ujson.loads('1') == 1\n"}, command: "pytest -q",
		},
		"javascript": {
			packages: []string{"@sindresorhus/is@4", "semver"},
			code:     `import semver from "semver"; console.log(require("@sindresorhus/is")(1), semver.clean("v1.2.3"))`, want: "number 1.2.3",
			command: "semver 1.2.3",
		},
		"typescript": {
			packages: []string{"lodash.get", "semver"},
			code:     `import get from "lodash.get"; const n: string = get({a: ["x"]}, "a[0]"); console.log(n, require("semver").clean("v1.2.3"))`, want: "x 1.2.3",
			command: "semver 1.2.3",
		},
		"go": {
			packages: []string{"github.com/google/uuid@v1.6.0"},
			code:     "import \"github.com/google/uuid\"\nfmt.Println(len(uuid.NewString()))", want: "36",
			files: map[string]string{
				"go.mod":     "module mine\n\ngo 1.24\n\nrequire github.com/google/uuid v1.6.0\n",
				"it_test.go": "package mine\nimport (\"testing\"; \"github.com/google/uuid\")\nfunc TestIt(t *testing.T) { t.Log(uuid.New()) }\n",
			},
			command: "go test ./...",
		},
		"rust": {
			packages: []string{"serde[derive]@1", "serde_json@1"},
			code:     "#[derive(serde::Serialize)]\nstruct P { x: i32 }\nprintln!(\"{}\", serde_json::to_string(&P { x: 1 }).unwrap());", want: `{"x":1}`,
			files: map[string]string{
				"Cargo.toml": "[package]\nname = \"mine\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\nserde_json = \"1\"\n",
				"src/lib.rs": "#[test]\nfn it() { assert_eq!(serde_json::json!(1), 1); }\n",
			},
			command: "cargo test",
		},
		// cowsay needs a Perl library that no image has.
		"bash": {packages: []string{"cowsay"}, code: "/usr/games/cowsay moo | grep -c moo", want: "1", command: "dpkg -s libtext-charwidth-perl"},
	} {
		t.Run(language, func(t *testing.T) {
			server := testbed.New(t).Serve()
			server.Create("s", language)
			if got := server.Install("s", test.packages...); got.Cached || got.StateLost != (language == "bash") {
				t.Errorf("the install gave %+v", got)
			}
			testbed.WantShown(t, server.Eval("s", test.code), test.want)
			ran := server.Eval("s", test.command, testbed.Args{"language": "bash", "files": test.files, "timeout": 170_000, "wait": 175_000})
			if ran.ExitCode != 0 {
				t.Errorf("%s gave %s", test.command, ran.Text())
			}
			testbed.WantShown(t, server.Run(language, test.code, testbed.WithPackages(test.packages...)), test.want)
		})
	}
}

func TestPackagesFromAptInAnotherLanguage(t *testing.T) {
	bed, registry := testbed.NewWithRegistry(t)
	registry.AddPython(testbed.Release{Name: "needy", Version: "1.0", Script: "assert shutil.which('yq')"})
	server := bed.Serve()
	server.Create("s", "python", testbed.WithPackages("a"))
	server.Eval("s", "k = 1; open('kept', 'w').close()")
	apt := func(name string) (result testbed.Installation) {
		server.Do("sandbox_install", testbed.Args{"session": "s", "packages": name, "manager": "apt"}, &result)
		return result
	}
	testbed.HasNote(t, server.Eval("s", "yq", testbed.Args{"language": "bash"}), `"packages": ["yq"], "manager": "apt"`)

	if got := apt("gcc"); got.StateLost || got.Resolved["gcc"] == "" {
		t.Errorf("a package of the image gave %+v", got)
	}
	testbed.WantShown(t, server.Eval("s", "k"), "1")
	if got := apt("yq"); !got.StateLost || got.Resolved["python3-yaml"] == "" {
		t.Errorf("a new package gave %+v", got)
	}
	server.Install("s", "needy")
	bed.Must("cache", "clear")
	ran := server.Eval("s", "import a, needy, os; os.system('echo 2 | yq')\n"+
		"os.listdir(), 'k' in dir(), bool(os.statvfs('/usr/bin/yq').f_flag & os.ST_RDONLY)")
	if testbed.WantShown(t, ran, "2\n(['kept'], False, True)"); ran.StateLost {
		t.Error("the restart was reported twice")
	}
	if got := server.Act("get", "s").Packages; !slices.Equal(got, []string{"a", "needy", "apt:gcc", "apt:yq"}) {
		t.Errorf("the session lists %v", got)
	}
	testbed.WantShown(t, server.Run("python", "import shutil; print(shutil.which('yq'))"), "None")
}
