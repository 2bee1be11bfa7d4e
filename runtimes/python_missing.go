package runtimes

import (
	"regexp"
	"strings"
)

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
