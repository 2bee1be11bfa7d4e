package relay

import (
	"bufio"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/version"
)

// A field that a model cannot set would else be dropped without a word, or cross when it should not.
func TestEveryHiddenFieldSaysWhetherItCrosses(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var check func(reflect.Type)
	check = func(of reflect.Type) {
		if kind := of.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			check(of.Elem())
		}
		if of.Kind() != reflect.Struct || seen[of] {
			return
		}
		seen[of] = true
		for field := range of.Fields() {
			hidden, tag := field.Tag.Get("json") == "-", field.Tag.Get("cbor")
			switch isStream := field.Type == readerType || field.Type == writerType || field.Type == callbackType; {
			case isStream && tag != "-" && (!hidden || tag != ""):
				t.Errorf(`%s.%s is a stream, and needs the tag cbor:"-"`, of, field.Name)
			case !isStream && hidden && tag == "":
				t.Errorf(`%s.%s needs a cbor tag: a name if any caller may set or see it, else "-"`, of, field.Name)
			}
			check(field.Type)
		}
	}
	for name, method := range methods {
		request := reflect.TypeOf(method.newRequest())
		if request.Elem().Name() != name+"Request" {
			t.Errorf("the method %s takes a %s", name, request)
		}
		result, _ := method.decodeResult(nil)
		check(request)
		check(reflect.TypeOf(result))
	}
}

func crossed[T any](t *testing.T, value *T) *T {
	t.Helper()
	payload, err := encodePair(nil, value)
	if err != nil {
		t.Fatal(err)
	}
	got, err := decodeResult[T](payload)
	if err != nil || !reflect.DeepEqual(got, value) {
		t.Errorf("sent %+v, got %+v, %v", value, got, err)
	}
	return got
}

func TestZerosAndRawBytesCrossUnchanged(t *testing.T) {
	crossed(t, &api.ExecuteRequest{Wait: new(int64(0)), Files: map[string]string{"\xff": "\x00\xfe"}, Args: []string{""}, Streams: &api.Streams{}})
	crossed(t, &api.ExecuteResult{ExitCode: new(0), Images: []api.Image{{MIMEType: "image/png", Base64: "AA=="}}})
	crossed(t, &api.FileRequest{Content: new(""), Mode: 0o755})
	crossed(t, &api.FileResult{Data: "", Size: new(int64(0))})
	crossed(t, &api.SessionResult{Data: []api.Session{}})
}

func TestGreetingIsFoundAfterNoise(t *testing.T) {
	var greeted strings.Builder
	if err := Greet(&greeted); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]error{
		"Welcome\r\nno line end" + greeted.String():                    nil,
		strings.Repeat("x", 100_000) + greeted.String():                nil,
		strings.Replace(greeted.String(), version.Version, "0.0.1", 1): MismatchError("0.0.1"),
		"sudo: a password is required\n":                               io.EOF,
		strings.Repeat("endless\n", maxNoise):                          io.ErrNoProgress,
	} {
		if err := AwaitGreeting(bufio.NewReader(strings.NewReader(text))); !errors.Is(err, want) {
			t.Errorf("%.40q: got %v, want %v", text, err, want)
		}
	}
}
