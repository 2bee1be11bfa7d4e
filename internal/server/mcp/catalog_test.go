package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"ctrbox/internal/config"
	"ctrbox/internal/server/arguments"
)

var update = flag.Bool("update", false, "rewrite the golden schemas and docs/tools.md")

func matchGolden(t *testing.T, path string, got []byte) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v); run `go test ./internal/server/mcp -update`, and check that nothing was removed", path, err)
	}
}

func TestSchemasMatchTheirGoldenFile(t *testing.T) {
	answer := NewServer(nil, config.Default().Limits, zap.NewNop()).mcp.HandleMessage(t.Context(), []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
	listed, err := json.MarshalIndent(answer, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	matchGolden(t, "testdata/tools.json", append(listed, '\n'))
	for _, tool := range catalog() {
		if tool.description == "" || len(tool.description) >= 2000 || tool.input.Type != "object" || tool.output.Type != "object" {
			t.Errorf("%s: a description of %d bytes, or a schema that is no object", tool.name, len(tool.description))
		}
	}
}

const referenceIntro = `# Tools

<!-- Generated from internal/api and internal/server/mcp/descriptions by "go test ./internal/server/mcp -update". -->

ctrbox has seven MCP tools. Each section below is the description that a model sees, followed by the tool's parameters and result fields.

## Rules for all tools

**Results.** A result comes twice: as ~structuredContent~, and as the same JSON in a text block.
Images come as image blocks, and [handed-over files](files.md) as resource links.
Optional fields are left out when they are empty or false. Times are ISO 8601 in UTC. A reply is at most 900 KB; a note says what was cut to fit.
[Lost state](sessions.md#lost-state) explains the field ~stateLost~.

**Errors.** A program that fails still gives a normal result, with its exit code. When ctrbox refuses a call or cannot carry it out, the reply has ~isError~
and the text ~code: what happened; what to do~. The codes are ~invalid_argument~, ~not_found~, ~already_exists~, ~paused~, ~busy~, ~too_large~,
~blocked~, ~install_failed~ and ~unavailable~. A timeout also sets ~isError~, and is the only error that comes with a full result.

**Arguments.** ctrbox accepts the forms that models tend to send. An unknown parameter is refused by name. A request must be UTF-8.

- Any letter case.
- ~py~, ~js~, ~ts~, ~golang~, ~rs~ or ~sh~ for a language.
- A number or a boolean in quotes, null for an absent option, and a list as one string.
- Source with a byte order mark, with CRLF line ends, or inside one Markdown fence.

**Long calls.** A long call sends progress notifications, and cancelling it stops the code. An image build or an install continues after its call has
ended: after 50 s the answer is ~busy~, and repeating the call waits for the same work.
`

func TestTheReferenceMatchesTheSchemas(t *testing.T) {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceIntro, "~", "`"))
	for _, tool := range catalog() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", tool.name, tool.description)
		writeTable(&page, "Parameter", tool.input)
		writeTable(&page, "Result", tool.output)
	}
	matchGolden(t, "../../../docs/tools.md", []byte(page.String()))
}

func writeTable(page *strings.Builder, heading string, schema *arguments.Schema) {
	fmt.Fprintf(page, "\n| %s | Type | |\n| --- | --- | --- |\n", heading)
	for _, name := range schema.Order {
		property := schema.Properties[name]
		kind := describeType(property)
		if heading == "Parameter" && slices.Contains(schema.Required, name) {
			kind += "; required"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", name, kind, property.Description)
	}
}

func describeType(schema *arguments.Schema) string {
	switch {
	case schema.Enum != nil:
		return "`" + strings.Join(schema.Enum, "`, `") + "`"
	case schema.Items != nil:
		return "list of " + describeType(schema.Items)
	case schema.Order != nil:
		return "`{" + strings.Join(schema.Order, ", ") + "}`"
	}
	return cmp.Or(schema.Type, "varies")
}
