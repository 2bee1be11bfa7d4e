//go:build e2e

package files

import (
	"os"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

// shown is code and its reply: the text, the number of images, and a piece of the one file that was handed over.
type shown struct {
	code, text string
	images     int
	file       string
}

func check(t *testing.T, server *testbed.Server, where testbed.Args, cases ...shown) {
	t.Helper()
	for _, c := range cases {
		where["code"], where["timeout"] = c.code, 120_000
		ran, content := server.Execute(where), []byte{}
		if len(ran.Files) == 1 {
			content, _ = os.ReadFile(ran.Files[0].Path)
			testbed.HasNote(t, ran, "for the user to open")
		}
		if got := strings.TrimSpace(ran.Stdout + ran.Result); ran.ExitCode != 0 || c.text != "any" && got != c.text || len(ran.Images()) != c.images ||
			ran.ImageCount != c.images || (len(ran.Files) > 0) != (c.file != "") || !strings.Contains(string(content), c.file) {
			t.Errorf("%s gave %.1500s", c.code, ran.Text())
		}
	}
}

func TestObjectsAreShownInTheirBestForm(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	with := func(method, value string) string {
		return "import base64\nclass A:\n    def _repr_" + method + "_(self, **_): return " + value + "\n"
	}
	for _, where := range []testbed.Args{{"language": "python"}, {"session": "s"}} {
		check(t, server, where,
			shown{with("png", "base64.b64decode('"+dot+"'), {}") + "A()", "any", 1, ""},
			shown{with("mimebundle", "{'image/png': '"+dot+"'}") + "display(A(), A(), 'text', 3)", "'text'\n3", 2, ""},
			shown{with("svg", "'<svg>drawn</svg>'") + "display(A())", "", 0, "<svg>drawn"},
			shown{with("markdown", "'# Title'") + "A()", "# Title", 0, ""},
			shown{with("latex", "'$x^2$'") + "display(A())", "$x^2$", 0, ""},
			shown{with("html", "'<style>b {}</style><p>One <b>two</b></p><p>three &amp; é'") + "A()", "One two\nthree & é", 0, ""},
			shown{with("html", "'<script>run()</script>'") + "A()", "any", 0, "<script>run()"},
			shown{with("html", "'<script></script>'") + "    def __repr__(self): return 'A(1)'\nA()", "A(1)", 0, ""},
			shown{with("png", "1 / 0") + "    def __repr__(self): return 'A(2)'\nA()", "A(2)", 0, ""},
			shown{with("png", "1 / 0") + "A", "<class '__main__.A'>", 0, ""},
			shown{"display({'text/markdown': '*raw*'}, raw=True)", "*raw*", 0, ""},
			shown{"import os; os.listdir('/tmp')", "[]", 0, ""},
		)
	}
}

func TestLibrariesShowWhatTheyWouldInANotebook(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python", testbed.WithPackages("pandas", "jinja2", "plotly", "altair", "graphviz", "ipython", "tqdm"))
	const chart = "import altair, pandas; chart = altair.Chart(pandas.DataFrame({'x': [1]})).mark_bar().encode(x='x')\n"
	inSession := testbed.Args{"session": "s"}
	check(t, server, inSession,
		shown{"import pandas; frame = pandas.DataFrame({'a': [1.5]}); frame", "a\n0  1.5", 0, ""},
		shown{"frame.style.format('{:.2f}')", "|  | a |\n| 0 | 1.50 |", 0, ""},
		shown{"import plotly.express; figure = plotly.express.bar(x=[1], y=[2]); figure.show()", "", 0, "Plotly.newPlot"},
		shown{"figure", "any", 0, "Plotly.newPlot"},
		shown{chart + "chart", "alt.Chart(...)", 0, "vegaEmbed"},
		shown{"import IPython.display as d, base64; d.display(d.Markdown('**b**'), d.Image(base64.b64decode('" + dot + "')))", "**b**", 1, ""},
	)
	bar := server.Eval("s", "import tqdm, time\nfor _ in tqdm.trange(100): time.sleep(0.01)")
	if frames := strings.Count(bar.Stderr, "\r"); frames == 0 || frames > 3 {
		t.Errorf("got %q", bar.Stderr)
	}
	const graph = "import graphviz; graphviz.Source('digraph { a -> b }')"
	testbed.HasNote(t, server.Eval("s", graph), `"packages": ["graphviz"], "manager": "apt"`)
	server.Do("sandbox_install", testbed.Args{"session": "s", "manager": "apt", "packages": "graphviz"}, nil)
	server.Install("s", "vl-convert-python")
	check(t, server, inSession, shown{graph, "any", 1, ""}, shown{chart + "chart.show()", "", 1, ""})
}

func TestScriptsDisplayPictures(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, language := range []string{"javascript", "typescript"} {
		server.Create(language, language)
		for _, where := range []testbed.Args{{"language": language}, {"session": language}} {
			check(t, server, where,
				shown{"const png = Buffer.from('" + dot + "', 'base64'); require('fs').writeFileSync('a.png', png)\n" +
					"display(png, 'a.png', 'data:image/png;base64," + dot + "', 'text')", "text", 3, ""},
				shown{"display('<svg>drawn</svg>')", "", 0, "<svg>drawn"},
				shown{"function display() { return 'own' }\nconsole.log(display())", "own", 0, ""},
			)
		}
	}
}

func TestVitestPrintsNoColours(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "javascript", testbed.WithPackages("vitest"))
	testbed.WriteText(server, "s", "a.test.js", "import { test } from 'vitest'\ntest('a', () => {})")
	if got := server.Shell("s", "npx vitest run 2>&1"); strings.Contains(got, "\x1b") || !strings.Contains(got, "1 passed") {
		t.Errorf("got %q", got)
	}
}
