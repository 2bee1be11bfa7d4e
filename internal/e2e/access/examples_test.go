//go:build e2e

package access

import (
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

var exampleBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// runExample runs the blocks under a heading of docs/examples.md, after replacing old with new in pairs. It returns the last call's result.
func runExample(t *testing.T, bed *testbed.Bed, heading string, pairs ...string) (last mcpclient.Execution) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(testbed.Checkout(), "docs", "examples.md"))
	_, section, found := strings.Cut(string(page), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the page has no heading %q: %v", heading, err)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	var server *testbed.Server
	var session string
	checked := 0
	for _, block := range exampleBlock.FindAllStringSubmatch(strings.NewReplacer(pairs...).Replace(section), -1) {
		switch kind, body := block[1], block[2]; kind {
		case "toml":
			bed = bed.WithConfig(body)
		case "jsonc":
			comment, arguments, _ := strings.Cut(body, "\n")
			var args testbed.Args
			if err := json.Unmarshal([]byte(arguments), &args); err != nil {
				t.Fatalf("%v in %s", err, body)
			}
			if server == nil {
				server, session = bed.Serve(), fmt.Sprint(args["name"])
			}
			// As a model would, repeat the call while an install goes on.
			reply := server.Try(strings.TrimPrefix(comment, "// "), args)
			for tries := 0; tries < 12 && strings.HasPrefix(reply.Text(), "busy: "); tries++ {
				reply = server.Try(strings.TrimPrefix(comment, "// "), args)
			}
			if reply.IsError {
				t.Fatalf("%s: %s", body, reply.Text())
			}
		case "text":
			if checked++; !strings.Contains(last.Stdout, body) {
				t.Errorf("want %q, got %s", body, last.Text())
			}
		default:
			last = server.Eval(session, body, testbed.Args{"language": kind, "timeout": 170_000, "wait": 170_000})
		}
	}
	if checked == 0 || last.ExitCode != 0 {
		t.Fatalf("after %d outputs, the example ends with %.2000s", checked, last.Text())
	}
	return last
}

func TestExampleSpreadsheet(t *testing.T) {
	folder, bed := mountsFolder(t), testbed.New(t)
	bed.WithConfig(mountsOffer(folder, true)).Must("run", "-l", "python", "--with", "openpyxl", "--with", "matplotlib", "--mount", folder+":d:rw", "-c", `
import openpyxl
book = openpyxl.Workbook()
for row in ("Region", "Amount"), ("North", 120), ("south ", 95), ("NORTH", 80), ("West", None), ("West", 40):
    book.active.append(row)
book.save("d/sales.xlsx")`)

	if shown := runExample(t, bed, "Chart a spreadsheet from your folder", "/home/ada/ctrbox", folder).Images(); len(shown) != 1 {
		t.Errorf("%d images came back", len(shown))
	}
	chart, err := os.Open(filepath.Join(folder, "sales.png"))
	if err != nil {
		t.Fatal(err)
	}
	defer chart.Close()
	info, _ := chart.Stat()
	if _, err := png.Decode(chart); err != nil || info.Sys().(*syscall.Stat_t).Uid != mountsUID {
		t.Errorf("the chart is not a PNG of the user's: %v, %+v", err, info.Sys())
	}
}

func TestExampleGoModule(t *testing.T) {
	runExample(t, testbed.New(t), "Fix a Go module, and undo a bad edit")
}

func TestExampleAPI(t *testing.T) {
	mock := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"customer": "Ada", "total": 30, "paid": false}, {"customer": "Grace", "total": 99, "paid": true},
			{"customer": "Linus", "total": 7, "paid": false}, {"customer": "Ada", "total": 12, "paid": false}]`)
	}))
	t.Cleanup(mock.Close)
	bed := testbed.New(t, testbed.TrustMock(t, mock), "CTRBOX_NETWORK_PRIVATE=127.0.0.1")
	runExample(t, bed, "Query an API in TypeScript", "api.example.org", mock.Listener.Addr().String())
}
