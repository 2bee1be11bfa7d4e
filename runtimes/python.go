package runtimes

import (
	"regexp"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
	"ctrbox/runtimes/internal/patterns"
)

var python = &Runtime{
	Name:       "python",
	Language:   "python",
	Aliases:    []string{"py", "python3"},
	Extensions: []string{".py"},
	Recipe:     onSharedSteps(),
	Version:    []string{"python3", "--version"},
	Example:    "squares = [n * n for n in range(1, 6)]\nprint(\"Python\", squares)\nsum(squares)\n",
	Syscalls:   []oci.SyscallGroup{oci.Numeric},
	Env:        pythonEnv,
	// -s keeps the package layer, which is the user's site folder, out of the fork server. -u also unbuffers C's streams.
	Driver:    Driver{Argv: []string{"python3", "-su", layout.Drivers + "/python/ctrbox_boot.py"}, Forks: true},
	Prepare:   preparePython,
	Missing:   missingPythonModule,
	Installer: uv,
	screening: patterns.Python,
	wording:   wording{title: "Python", installer: "uv for Python", returnsValue: true},
	hints:     pythonHints,

	LeadingImports: leadingPythonImports,
}

// threadVariables size the pools of the interpreter and of libraries, which would count the host's cores.
var threadVariables = []string{
	"PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
	"NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
}

func pythonEnv(cpus int, _ int64) []string {
	// Arrow's default allocator starts a thread, which would keep pandas from being imported ahead.
	return append(sharedPythonEnv(cpus), "PYTHONUSERBASE="+layout.Packages, "ARROW_DEFAULT_MEMORY_POOL=system", "JE_ARROW_MALLOC_CONF=background_thread:false")
}

// sharedPythonEnv is set in the sandboxes of every language.
func sharedPythonEnv(cpus int) []string {
	env := []string{"PYTHONUNBUFFERED=1", "MPLBACKEND=agg"}
	for _, name := range threadVariables {
		env = append(env, name+"="+strconv.Itoa(cpus))
	}
	return env
}

// pipInPython finds a notebook's "%pip install" or "!pip install", or a line that starts pip as a process.
var pipInPython = regexp.MustCompile(
	`^[ \t]*(?:[%!]|[^#]*\b(?:subprocess\.\w+|os\.system)\().*?\b(?:pip3?|conda)["', ]+install\b(.*)`)

func preparePython(call Call) Program {
	var imports []string
	for _, module := range call.Imports {
		imports = append(imports, "import="+module)
	}
	program := Program{Files: map[string][]byte{"main.py": []byte(call.Source)}, Request: request(call, imports...)}
	for line := range linesWith(call.Source, "install") {
		if match := pipInPython.FindStringSubmatch(line); match != nil && !call.Registries {
			program.Notes = installAdvice("pip", match[1], call.Session)
			// A notebook's line never reaches pip, whose failure would lead to this note.
			if program.Notes == nil && strings.ContainsAny(strings.TrimSpace(line)[:1], "%!") {
				program.Notes = []string{`Lines with % or ! are not Python. Call sandbox_install with {"session": …, "project": FOLDER}, which reads its manifests.`}
			}
			break
		}
	}
	return program
}

var (
	moduleNotFound = regexp.MustCompile(`(?m)(?:ModuleNotFoundError: No module named '|python[\d.]*: No module named )([A-Za-z][\w.]*)'?$`)
	// pandas words its own error for the library behind a file format.
	optionalDependency = regexp.MustCompile(`ImportError: Missing optional dependency '([A-Za-z][\w.-]*)'`)
	// A session's shell says this of the usual tools.
	toolNotFound = regexp.MustCompile(`(?m): (pytest|ruff|mypy|black|flake8|pylint|coverage): command not found$`)
)

// distributions maps modules to packages with another name. "" marks a module that no package supplies.
var distributions = map[string]string{
	"Bio": "biopython", "Crypto": "pycryptodome", "OpenSSL": "pyopenssl", "PIL": "pillow", "attr": "attrs",
	"bs4": "beautifulsoup4", "cv2": "opencv-python-headless", "dateutil": "python-dateutil",
	"distutils": "setuptools", "docx": "python-docx", "dotenv": "python-dotenv", "faiss": "faiss-cpu",
	"fitz": "pymupdf", "git": "gitpython", "google": "protobuf", "google.protobuf": "protobuf", "grpc": "grpcio",
	"jose": "python-jose", "jwt": "pyjwt", "magic": "python-magic", "mpl_toolkits": "matplotlib",
	"pkg_resources": "setuptools<81", "pptx": "python-pptx", "psycopg2": "psycopg2-binary", "pylab": "matplotlib",
	"serial": "pyserial", "skimage": "scikit-image", "sklearn": "scikit-learn", "slugify": "python-slugify",
	"yaml": "pyyaml", "z3": "z3-solver", "zmq": "pyzmq",

	"ensurepip": "", "imp": "", "msvcrt": "", "pip": "", "tkinter": "", "winreg": "", "winsound": "",
}

func missingPythonModule(stderr string) string {
	if match := optionalDependency.FindStringSubmatch(stderr); match != nil {
		return match[1]
	}
	if match := toolNotFound.FindStringSubmatch(stderr); match != nil {
		return match[1]
	}
	matches := moduleNotFound.FindAllStringSubmatch(stderr, -1)
	if matches == nil {
		return ""
	}
	module := matches[len(matches)-1][1]
	if name, known := distributions[module]; known {
		return name
	}
	if strings.Contains(module, ".") {
		return "" // Its package is there, and lacks this part.
	}
	return module
}
