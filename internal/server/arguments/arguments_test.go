package arguments

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

type sample struct {
	Name     string            `json:"name"`
	MaxCount *int64            `json:"maxCount,omitempty"`
	On       bool              `json:"on,omitempty"`
	List     []string          `json:"list,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Hidden   string            `json:"-"`
}

func TestDecodeTakesWhatModelsSend(t *testing.T) {
	for sent, want := range map[string]string{
		`{"NAME": 12, "max_count": " 5e3 ", "on": "TRUE"}`:               `{"name":"12","maxCount":5000,"on":true}`,
		`{"name": null, "maxCount": "", "on": 0, "list": "", "x": null}`: `{"name":""}`,
		`{"maxCount": 0.2, "list": "[\"a\", \"b\"]", "env": []}`:         `{"name":"","maxCount":1,"list":["a","b"]}`,
		`"{\"name\": \"in a string\"}"`:                                  `{"name":"in a string"}`,
		`{"env": {"a": 1, "b": null, "c": {"d": [1]}}}`:                  `{"name":"","env":{"a":"1","c":"{\"d\": [1]}"}}`,
		`{"name": "a\\\",:}{", "on": true}`:                              `{"name":"a\\\",:}{","on":true}`,
	} {
		var got sample
		err := Decode([]byte(sent), &got, config.Default().Limits)
		if encoded, _ := json.Marshal(got); err != nil || string(encoded) != want {
			t.Errorf("%s: %s, %v", sent, encoded, err)
		}
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for sent, want := range map[string]string{
		`[1]`: "not a JSON object", `{"Hidden": "x"}`: `"Hidden" is unknown; this tool takes name, maxCount`, `{"on": "maybe"}`: "on must be true or false",
		`{"maxCount": "NaN"}`: "maxCount must be a number", `{"list": 5}`: "list must be a list", `{"env": "A=b"}`: "env must be an object",
		`{"list": [` + strings.Repeat(`"a",`, maxItems) + `"a"]}`: "too_large: list has more than",
	} {
		if err := Decode([]byte(sent), &sample{}, config.Default().Limits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: %v", sent, err)
		}
	}
}

func TestAListInOneString(t *testing.T) {
	got := splitList(" numpy pandas,\nrequests >= 2, <3 serde[derive, rc]@1,, @types/node@^20 ")
	if !slices.Equal(got, []string{"numpy", "pandas", "requests >= 2, <3", "serde[derive, rc]@1", "@types/node@^20"}) {
		t.Errorf("%q", got)
	}
}

func TestPathsInOneStringKeepTheirSpaces(t *testing.T) {
	var got api.ExecuteRequest
	err := Decode([]byte(`{"outputs": "my report.csv, out/*.png\n"}`), &got, config.Default().Limits)
	if err != nil || !slices.Equal(got.Outputs, api.Paths{"my report.csv", "out/*.png"}) {
		t.Errorf("%q, %v", got.Outputs, err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"language":"py","code":"1","timeout":"5","env":"{\"a\":1}","files":{"a":null}}`, `{"packages":"a, b[c,d] >=1","mounts":["/a",{"source":1}]}`,
		`{"ttl":1e999,"name":{"a":[]}}`, `"{}"`, `null`, `{"":""}`, `{"offset":-0.5,"content":[]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		if !json.Valid(sent) {
			return
		}
		for _, request := range []any{&api.ExecuteRequest{}, &api.SessionRequest{}, &api.FileRequest{}} {
			var known *fault.Error
			if err := Decode(sent, request, config.Default().Limits); err != nil && (!errors.As(err, &known) || len(known.Message) > 1024) {
				t.Errorf("%T: %v", request, err)
			}
		}
	})
}
