package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// schema is a JSON Schema.
type schema = map[string]any

type tool struct {
	Name   string `json:"name"`
	Input  schema `json:"inputSchema"`
	Output schema `json:"outputSchema"`
}

func TestReleasedToolSchemasStillHold(t *testing.T) {
	if r, asked := newRelease(t); asked {
		r.writeJSON(t, "tools.json", listTools(t, releaseBinary()))
	}
	current := listTools(t, thisBinary(t))
	forEachRelease(t, func(t *testing.T, r release) {
		var released []tool
		r.readJSON(t, "tools.json", &released)
		for _, old := range released {
			i := slices.IndexFunc(current, func(now tool) bool { return now.Name == old.Name })
			if i < 0 {
				t.Errorf("the tool %s is gone", old.Name)
				continue
			}
			for _, broken := range append(input.breaks("", old.Input, current[i].Input), output.breaks("", old.Output, current[i].Output)...) {
				t.Errorf("%s: %s", old.Name, broken)
			}
		}
	})
}

func listTools(t *testing.T, binary string) []tool {
	answer, err := testbed.Connect(t, withoutHost(t, binary, "serve")).Send("tools/list", map[string]any{}).Await(t.Context())
	var listed struct{ Tools []tool }
	check(t, err, json.Unmarshal(answer.Result, &listed))
	if len(listed.Tools) == 0 {
		t.Fatalf("no tools: %s", answer.Line)
	}
	return listed.Tools
}

// direction says who writes what a schema describes. An input may only come to accept more, and an output to guarantee more.
type direction string

const (
	input  direction = "input"
	output direction = "output"
)

// breaks lists the changes from old to now that can break a client. A keyword that it has no rule for must stay as it is.
func (d direction) breaks(path string, old, now schema) (found []string) {
	report := func(format string, args ...any) {
		found = append(found, string(d)+path+" "+fmt.Sprintf(format, args...))
	}
	both := schema{}
	maps.Copy(both, old)
	maps.Copy(both, now)
	for _, keyword := range slices.Sorted(maps.Keys(both)) {
		was, is := old[keyword], now[keyword]
		wasSchema, wasObject := was.(schema)
		isSchema, isObject := is.(schema)
		switch {
		case keyword == "description" || keyword == "title" || keyword == "examples":
		case keyword == "properties":
			for _, name := range slices.Sorted(maps.Keys(wasSchema)) {
				if property, kept := isSchema[name].(schema); kept {
					found = append(found, d.breaks(path+"."+name, wasSchema[name].(schema), property)...)
				} else {
					report("has lost the property %s", name)
				}
			}
		case d == input && is == nil, d == output && was == nil:
		case keyword == "required" && d == input:
			for _, name := range missingFrom(was, is) {
				report("now requires %v", name)
			}
		case keyword == "required", keyword == "enum" && was != nil:
			for _, value := range missingFrom(is, was) {
				report("has lost %v from %s", value, keyword)
			}
		case wasObject && isObject:
			found = append(found, d.breaks(path+"[]", wasSchema, isSchema)...)
		case !reflect.DeepEqual(was, is):
			report("has changed %s from %v to %v", keyword, was, is)
		}
	}
	return found
}

// missingFrom returns the wanted values that a list lacks. Either JSON list may be absent.
func missingFrom(list, wanted any) []any {
	have, _ := list.([]any)
	want, _ := wanted.([]any)
	return slices.DeleteFunc(slices.Clone(want), func(value any) bool { return slices.Contains(have, value) })
}

func TestWhichSchemaChangesAreBreaks(t *testing.T) {
	for _, c := range []struct{ old, now, breaks string }{
		{`{"properties": {"a": {}}}`, `{"properties": {"a": {"description": "x"}, "b": {}}}`, ""},
		{`{"properties": {"a": {}}}`, `{}`, "input output"},
		{`{"items": {"properties": {"a": {"type": "string"}}}}`, `{"items": {"properties": {"a": {"type": "integer"}}}}`, "input output"},
		{`{"enum": ["a"]}`, `{"enum": ["b", "a"]}`, ""},
		{`{"enum": ["a", "b"]}`, `{"enum": ["a"]}`, "input output"},
		{`{}`, `{"enum": ["a"]}`, "input"},
		{`{}`, `{"required": ["a"]}`, "input"},
		{`{"required": ["a", "b"]}`, `{"required": ["a"]}`, "output"},
		{`{"required": ["a"]}`, `{}`, "output"},
		{`{}`, `{"maximum": 5}`, "input"},
		{`{"type": "string"}`, `{}`, "output"},
	} {
		var old, now schema
		check(t, json.Unmarshal([]byte(c.old), &old), json.Unmarshal([]byte(c.now), &now))
		for _, d := range []direction{input, output} {
			if found := d.breaks("", old, now); (len(found) > 0) != strings.Contains(c.breaks, string(d)) {
				t.Errorf("from %s to %s as an %s: found %q", c.old, c.now, d, found)
			}
		}
	}
}
