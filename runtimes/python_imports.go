package runtimes

import (
	"slices"
	"strings"

	"ctrbox/runtimes/internal/lex"
	"ctrbox/runtimes/internal/pylex"
)

// library is a package that a fork server may import before a call.
type library struct {
	// parts are the submodules that may be imported too, and loads the listed libraries that it always imports.
	parts, loads string
}

// warmLibraries is the reviewed list. A library belongs here only if drivers/python/ctrbox_libraries.py reseeds
// every generator that it makes as it loads, and if loading it changes nothing outside the process.
var warmLibraries = map[string]library{
	"numpy":      {parts: "random linalg fft polynomial testing typing"},
	"pandas":     {loads: "numpy"},
	"scipy":      {loads: "numpy", parts: "stats optimize linalg integrate interpolate signal sparse spatial special fft ndimage cluster"},
	"matplotlib": {loads: "numpy", parts: "pyplot patches colors dates ticker animation"},
	"seaborn":    {loads: "numpy pandas matplotlib matplotlib.pyplot"},
	"sklearn": {loads: "numpy scipy", parts: "cluster compose datasets decomposition ensemble feature_extraction impute linear_model manifold " +
		"metrics model_selection naive_bayes neighbors neural_network pipeline preprocessing svm tree"},
	"statsmodels": {parts: "api formula.api"},
	"torch":       {parts: "nn optim utils.data"},
	"xgboost":     {loads: "numpy"},
	"lightgbm":    {loads: "numpy"},
	"PIL":         {parts: "Image ImageDraw ImageFilter ImageFont ImageOps"},
	"plotly":      {parts: "express graph_objects"},
	"pyarrow":     {parts: "csv parquet"},
	"lxml":        {parts: "etree html"},
	"dateutil":    {parts: "parser relativedelta tz"},
	"rich":        {parts: "table"},
	"shapely":     {loads: "numpy", parts: "geometry"},

	"sympy": {}, "mpmath": {}, "networkx": {}, "openpyxl": {}, "docx": {}, "pypdf": {}, "bs4": {}, "yaml": {},
	"jinja2": {}, "pydantic": {}, "requests": {}, "faker": {}, "tqdm": {}, "tabulate": {}, "pytz": {},
}

// inertModules are standard modules whose import changes nothing that a library reads as it loads.
var inertModules = strings.Fields(`__future__ abc argparse array ast asyncio base64 bisect calendar cmath collections concurrent contextlib copy csv
	dataclasses datetime decimal difflib enum fractions functools gc glob gzip hashlib heapq html inspect io itertools json logging math multiprocessing
	numbers operator os pathlib pickle platform pprint queue random re secrets shutil sqlite3 statistics string struct subprocess sys tempfile textwrap
	threading time timeit traceback types typing unicodedata unittest urllib uuid warnings xml zipfile zoneinfo`)

// importsWithin is how much of a source is searched for imports.
const importsWithin = 4 << 10

// leadingPythonImports stops at the first other statement, or unknown module, since that could change what a later import does.
func leadingPythonImports(source string, extra []string) (modules []string) {
	add := func(names ...string) {
		for _, name := range names {
			if !slices.Contains(modules, name) {
				modules = append(modules, name)
			}
		}
	}
	for _, name := range importedNames(source) {
		top, _, _ := strings.Cut(name, ".")
		listed, known := warmLibraries[top]
		candidates := slices.Clone(extra)
		if known {
			add(append(strings.Fields(listed.loads), top)...)
			for part := range strings.FieldsSeq(listed.parts) {
				candidates = append(candidates, top+"."+part)
			}
		}
		for _, candidate := range candidates {
			if strings.HasPrefix(name+".", candidate+".") {
				add(candidate)
			}
			known = known || strings.HasPrefix(candidate+".", top+".")
		}
		if !known && !slices.Contains(inertModules, top) {
			break
		}
	}
	return modules
}

// importedNames lists what the import statements at the start of a source name. "from a import b" names a.b.
func importedNames(source string) (names []string) {
	var tokens tokenList
	pylex.Tokens(source[:min(len(source), importsWithin)], func(t lex.Token) { tokens = append(tokens, t) })
	if len(source) > importsWithin && len(tokens) > 0 {
		tokens = tokens[:len(tokens)-1] // It may be cut short.
	}
	for len(tokens) > 0 {
		prefix := ""
		if tokens[0].Kind == lex.Quoted || tokens[0].Is(";") {
			tokens = tokens[1:]
			continue
		} else if tokens.take("from") {
			prefix = tokens.dottedName() + "."
		}
		if !tokens.take("import") {
			break
		}
		tokens.take("(")
		for more := true; more; more = tokens.take(",") {
			tokens.take("*")
			if names = append(names, prefix+tokens.dottedName()); tokens.take("as") {
				tokens.dottedName()
			}
		}
		tokens.take(")")
	}
	return names
}

type tokenList []lex.Token

func (l *tokenList) take(text string) bool {
	if len(*l) == 0 || !(*l)[0].Is(text) {
		return false
	}
	*l = (*l)[1:]
	return true
}

func (l *tokenList) dottedName() string {
	var parts []string
	for len(*l) > 0 && (*l)[0].Kind == lex.Name && !(*l)[0].Is("import", "from") {
		if parts, *l = append(parts, (*l)[0].Text), (*l)[1:]; !l.take(".") {
			break
		}
	}
	return strings.Join(parts, ".")
}
