package jsonline

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestALineThatIsTooLongKeepsItsShortMembers(t *testing.T) {
	long := `{"method":"m","params":{"id":1,"text":"` + strings.Repeat(`\",}`, 100_000) + `"}, "id" : "a,b"}`
	lines := NewReader(strings.NewReader("\uFEFF{}\r\n\n"+long+"\n[1]"), 100_000)
	for _, want := range []Line{{Text: []byte("{}")}, {Text: []byte(`{"method":"m", "id" : "a,b"}`), TooLong: true}, {Text: []byte("[1]")}} {
		if got, err := lines.Next(); err != nil || !bytes.Equal(got.Text, want.Text) || got.TooLong != want.TooLong {
			t.Errorf("%.100s, %v, %v", got.Text, got.TooLong, err)
		}
	}
	if _, err := lines.Next(); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func FuzzMembersAgreesWithPackageJSON(f *testing.F) {
	for _, seed := range []string{`{}`, ` { "a" : [1, {"b": "}"}] , "\u0061": "\\", "": null }`, `{"a":"\":,"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, object []byte) {
		var want map[string]json.RawMessage
		if len(object) > 4096 || json.Unmarshal(object, &want) != nil {
			return
		}
		for name, value := range want {
			if got := Member(object, name); !bytes.Equal(got, value) {
				t.Errorf("%q: want %s, got %s", name, value, got)
			}
		}
	})
}
