package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/testbed"
)

func TestImagesTravelToAnotherHost(t *testing.T) {
	bed := testbed.Private(t, []string{"python"})
	var rows []struct{ Name, State, Version string }
	if err := json.Unmarshal([]byte(bed.Must("images", "list", "--json")), &rows); err != nil {
		t.Fatal(err)
	}
	var ready []string
	for _, row := range rows {
		if row.State == "ready" {
			ready = append(ready, row.Name)
		}
	}
	if !slices.Equal(ready, []string{"python"}) || len(rows) != len(imageNames()) {
		t.Fatalf("listed %+v", rows)
	}
	if got, want := bed.Must("images", "build", "py"), "python: ready, "+rows[0].Version+"\n"; got != want {
		t.Errorf("building an imported image printed %q, want %q", got, want)
	}
	if table := bed.Must("images", "list"); !strings.Contains(table, "Python 3.") || !strings.Contains(table, "missing") {
		t.Errorf("the table is\n%s", table)
	}
	for args, want := range map[string]string{
		"images export go -o -":      "ctrbox images build go",
		"images import -":            "the archive cannot be read",
		"images import /nonexistent": "cannot read /nonexistent",
	} {
		output := bed.Run(strings.NewReader("no archive"), strings.Fields(args)...)
		if output.ExitCode != 1 || output.Stdout != "" || !strings.Contains(output.Stderr, want) {
			t.Errorf("%s: %+v, want %q", args, output, want)
		}
	}
}
