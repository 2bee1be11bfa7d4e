package runtimes

import (
	"strings"
	"testing"

	"ctrbox/internal/api/fault"
)

func TestPythonRequirementsAreNormalised(t *testing.T) {
	for spec, want := range map[string]Requirement{
		"requests":                     {Name: "requests", Spec: "requests"},
		" Ruamel.YAML_clib ":           {Name: "ruamel-yaml-clib", Spec: "ruamel-yaml-clib"},
		"uvicorn[standard]":            {Name: "uvicorn", Spec: "uvicorn[standard]"},
		"a [Y_z, x, x] >= 2 , <3":      {Name: "a", Spec: "a[x,y-z]<3,>=2"},
		"six==1.16.0":                  {Name: "six", Spec: "six==1.16.0", Pinned: true},
		"six===v1.16":                  {Name: "six", Spec: "six===1.16", Pinned: true},
		"six==1.*":                     {Name: "six", Spec: "six==1.*"},
		"torch~=2.6,!=2.6.1,>2.0.0rc1": {Name: "torch", Spec: "torch!=2.6.1,>2.0.0rc1,~=2.6"},
	} {
		if got, err := parsePythonRequirement(spec); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", spec, got, err, want)
		}
	}
}

var refusedPythonSpecs = []string{
	"", "-r x", "--index-url=x", "./a", "/a", ".", "a.whl", "a-1.0.tar.gz", "requirements.txt", "git+ssh://example.org/a",
	"a @ file:///a", "a@1", "a; os_name=='posix'", "a b", "a\nb", "a==1\n-e .", "a[", "a[]", "a==", "a=1", "a>=1,",
	"a==${X}", "a==1.zip,>0", "żółw", strings.Repeat("a", 300),
}

func TestPythonRequirementsAreRefused(t *testing.T) {
	for _, spec := range refusedPythonSpecs {
		if got, err := parsePythonRequirement(spec); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("%q: got %+v, %v", spec, got, err)
		}
	}
}

func FuzzPythonRequirement(f *testing.F) {
	for _, spec := range append([]string{"A.b[c, d]>=1,<2", "six==1.16.0"}, refusedPythonSpecs...) {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		got, err := parsePythonRequirement(spec)
		if err != nil {
			return
		}
		if got.Name == "" || got.Name[0] == '-' || !strings.HasPrefix(got.Spec, got.Name) || strings.ContainsAny(got.Spec, " \t\r\n\x00/\\:;@#$'\"") {
			t.Fatalf("%q gave %+v", spec, got)
		}
		if again, err := parsePythonRequirement(got.Spec); err != nil || again != got {
			t.Fatalf("%q gave %+v, and that gave %+v, %v", spec, got, again, err)
		}
	})
}

func TestMissingPythonModule(t *testing.T) {
	for stderr, want := range map[string]string{
		"Traceback:\nModuleNotFoundError: No module named 'six'\n":       "six",
		"ModuleNotFoundError: No module named 'cv2'":                     "opencv-python-headless",
		"ModuleNotFoundError: No module named 'scipy.nothing'":           "",
		"ModuleNotFoundError: No module named 'tkinter'":                 "",
		"ModuleNotFoundError: No module named '_private'":                "",
		"/usr/bin/python3: No module named pytest\n":                     "pytest",
		"/usr/bin/python3: No module named pip\n":                        "",
		"ImportError: Missing optional dependency 'tabulate'.  Use pip.": "tabulate",
		"NameError: name 'six' is not defined":                           "",
	} {
		if got := missingPythonModule(stderr); got != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}

func TestPythonInstallAdvice(t *testing.T) {
	checkInstallAdvice(t, python, map[string]string{
		"%pip install tabulate":                                                  `["tabulate"]`,
		"x = 1\n!pip3 install -q 'a[b]' c>=2 # d":                                `["a[b]", "c>=2"]`,
		"!python -m pip install -r requirements.txt":                             "FOLDER",
		`subprocess.run([sys.executable, "-m", "pip", "install", "a"], b=c)`:     `["a"]`,
		`subprocess.check_call(['pip', 'install', 'a', 'b[c]'], stdout=DEVNULL)`: `["a", "b[c]"]`,
		`os.system("pip install a")`:                                             `["a"]`,
		`print("pip install a")`:                                                 "",
		"# !pip install a":                                                       "",
	})
}

// checkInstallAdvice takes, for each source, what follows "packages" in its note, or "" for no note.
func checkInstallAdvice(t *testing.T, runtime *Runtime, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		notes := strings.Join(runtime.Prepare(Call{Source: source}).Notes, "\n")
		if want == "" && notes != "" || want != "" && !strings.Contains(notes, `"packages": `+want) && !strings.Contains(notes, `"project": `+want) {
			t.Errorf("%q: got %q, want %s", source, notes, want)
		}
	}
}
