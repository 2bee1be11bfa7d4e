package packaging

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
)

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// readPage returns a Markdown file's links, and the anchors that GitHub gives its headings.
func readPage(t *testing.T, path string) (links []string, anchors map[string]bool) {
	t.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	anchors = map[string]bool{}
	_ = ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			links = append(links, string(node.Destination))
		case *ast.Image:
			links = append(links, string(node.Destination))
		case *ast.Heading:
			title := strings.ToLower(string(node.Lines().Value(source)))
			first := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
			anchor := first
			for repeat := 1; anchors[anchor]; repeat++ {
				anchor = first + "-" + strconv.Itoa(repeat)
			}
			anchors[anchor] = true
		}
		return ast.WalkContinue, nil
	})
	return links, anchors
}

// checkLinks follows every relative link of the pages that match the patterns. Each must lead to something inside top.
func checkLinks(t *testing.T, top string, patterns ...string) {
	t.Helper()
	followed := 0
	for _, pattern := range patterns {
		pages, _ := filepath.Glob(filepath.Join(top, pattern))
		for _, page := range pages {
			links, _ := readPage(t, page)
			for _, link := range links {
				parsed, err := url.Parse(link)
				if err != nil {
					t.Errorf("%s: %v", page, err)
				} else if !parsed.IsAbs() {
					followed++
					if !leadsSomewhere(t, top, page, parsed) {
						t.Errorf("%s has the dead link %s", filepath.Base(page), link)
					}
				}
			}
		}
	}
	if followed == 0 {
		t.Errorf("found no link in %s", top)
	}
}

func leadsSomewhere(t *testing.T, top, page string, link *url.URL) bool {
	t.Helper()
	target := page
	if link.Path != "" {
		target = filepath.Join(filepath.Dir(page), link.Path)
	}
	if _, err := os.Stat(target); err != nil || !strings.HasPrefix(target, top+"/") {
		return false
	}
	if link.Fragment == "" || filepath.Ext(target) != ".md" {
		return true
	}
	_, anchors := readPage(t, target)
	return anchors[link.Fragment]
}

func TestTheDocsHaveNoDeadLinks(t *testing.T) {
	checkout, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Run("in the checkout", func(t *testing.T) { checkLinks(t, checkout, "README.md", "docs/*.md") })
	t.Run("as installed", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "ctrbox")
		install := exec.CommandContext(t.Context(), "hack/packaging/docs.sh", folder)
		install.Dir = checkout
		if output, err := install.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		checkLinks(t, folder, "*.md")
	})
}
