// Package arguments decodes a tool's arguments as models really send them, and describes requests and results as JSON Schema.
package arguments

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/jsonline"
)

// maxItems bounds a list or a map, whose entries cost far more in memory than in JSON.
const maxItems = 10_000

var errTooMany = errors.New("too many items")

// Decode fills request, a pointer to a struct of package api, from a valid JSON object. The names in skip are ignored.
func Decode(object []byte, request any, limits config.Limits, skip ...string) error {
	object = bytes.TrimSpace(unquoteJSON(object))
	if len(object) == 0 || string(object) == "null" {
		return nil
	}
	if object[0] != '{' {
		return fault.New(fault.InvalidArgument, "the arguments are not a JSON object; send them as one, with the parameters' names as its keys")
	}
	target := reflect.ValueOf(request).Elem()
	known := fieldsOf(target.Type())
	for name, raw := range jsonline.Members(object) {
		f := known.find(name)
		switch {
		case string(raw) == "null" || slices.Contains(skip, name):
			continue
		case f == nil:
			return fault.New(fault.InvalidArgument, "the parameter %.60q is unknown; this tool takes %s", name, known.names())
		case f.name == "code" && len(raw) > 6*int(limits.Code)+2:
			// No escape is longer than six bytes, so this needs no decoding.
			return fault.New(fault.TooLarge, "the code is larger than the limit of %s (limits.code); put data in files or stdin", limits.Code)
		}
		err := decode(raw, target.FieldByIndex(f.index))
		if errors.Is(err, errTooMany) {
			return fault.New(fault.TooLarge, "%s has more than %d entries, which is the limit; send fewer at once", f.name, maxItems)
		}
		if err != nil {
			return fault.New(fault.InvalidArgument, "%s must be %v, not %.60s; correct it", f.name, err, raw[:min(len(raw), 240)])
		}
	}
	return nil
}

// unquoteJSON returns the JSON text that a string holds, if that is an object or a list, and else raw.
func unquoteJSON(raw []byte) []byte {
	if len(raw) == 0 || raw[0] != '"' {
		return raw
	}
	inner := bytes.TrimSpace([]byte(text(raw)))
	if len(inner) > 0 && (inner[0] == '{' || inner[0] == '[') && json.Valid(inner) {
		return inner
	}
	return raw
}

// text returns a string's value, and any other JSON as it is written.
func text(raw []byte) string {
	var value string
	if raw[0] != '"' || json.Unmarshal(raw, &value) != nil {
		return string(raw)
	}
	return value
}

// decode stores one JSON value. Its errors are phrases that complete the sentence "NAME must be …".
func decode(raw []byte, into reflect.Value) error {
	kind := into.Kind()
	if kind == reflect.Pointer {
		kind = into.Type().Elem().Kind()
	}
	if string(raw) == "null" || string(raw) == `""` && kind != reflect.String {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch kind {
	case reflect.String:
		into.SetString(text(raw))
	case reflect.Bool:
		value, known := config.ParseBool(text(raw))
		if !known {
			return errors.New("true or false")
		}
		into.SetBool(value)
	case reflect.Int64, reflect.Float64:
		value, err := strconv.ParseFloat(strings.TrimSpace(text(raw)), 64)
		if err != nil || math.IsNaN(value) {
			return errors.New("a number")
		}
		if kind == reflect.Float64 {
			into.SetFloat(value)
			return nil
		}
		// Away from zero, so that a fraction does not become 0. What is out of range meets its parameter's limit.
		into.SetInt(int64(math.Copysign(math.Ceil(min(math.Abs(value), 1<<53)), value)))
	case reflect.Slice:
		return decodeList(unquoteJSON(raw), into)
	default:
		return decodeObject(unquoteJSON(raw), into)
	}
	return nil
}

func decodeList(raw []byte, into reflect.Value) error {
	var items []json.RawMessage
	switch raw[0] {
	case '[':
		list := json.NewDecoder(bytes.NewReader(raw))
		for _, err := list.Token(); err == nil && list.More() && len(items) <= maxItems; {
			items = append(items, nil)
			err = list.Decode(&items[len(items)-1])
		}
	case '"':
		split := splitList
		if into.Type() == reflect.TypeFor[api.Paths]() {
			split = splitPaths
		}
		for _, word := range split(text(raw)) {
			item, _ := json.Marshal(word)
			items = append(items, item)
		}
	case '{':
		items = append(items, raw)
	default:
		return errors.New("a list")
	}
	if len(items) > maxItems {
		return errTooMany
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decode(item, into.Index(i)); err != nil {
			return errors.New("a list in which each item is " + err.Error())
		}
	}
	return nil
}

func splitPaths(list string) []string {
	var paths []string
	for path := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if path = strings.TrimSpace(path); path != "" && len(paths) <= maxItems {
			paths = append(paths, path)
		}
	}
	return paths
}

// splitList splits at commas and spaces, but not at those inside one requirement, as in "a >= 2, <3" or "b[x, y]".
func splitList(list string) []string {
	const separators, operators = ", \t\r\n", "<>=!~^|"
	var items []string
	start, depth := 0, 0
	for i := 0; i < len(list) && len(items) <= maxItems; i++ {
		switch c := list[i]; {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case depth <= 0 && strings.IndexByte(separators, c) >= 0:
			next := len(list) - len(strings.TrimLeft(list[i:], separators))
			joined := next < len(list) && i > start && strings.ContainsAny(list[i-1:i]+list[next:next+1], operators)
			if !joined {
				if i > start {
					items = append(items, list[start:i])
				}
				start = next
			}
			i = next - 1
		}
	}
	if start < len(list) {
		items = append(items, list[start:])
	}
	return items
}

// decodeObject fills a map or a struct. A struct can also be given as the value of its first field.
func decodeObject(raw []byte, into reflect.Value) error {
	isStruct := into.Kind() == reflect.Struct
	if isStruct && raw[0] == '"' {
		return decode(raw, into.Field(0))
	}
	if string(raw) == "[]" && !isStruct {
		return nil
	}
	if raw[0] != '{' {
		return errors.New(`an object, like {"name": "value"}`)
	}
	if !isStruct {
		into.Set(reflect.MakeMap(into.Type()))
	}
	for name, value := range jsonline.Members(raw) {
		if isStruct {
			known := fieldsOf(into.Type())
			f := known.find(name)
			if f == nil {
				return errors.New("an object with " + known.names())
			}
			if err := decode(value, into.FieldByIndex(f.index)); err != nil {
				return errors.New("an object with " + known.names() + ", whose " + f.name + " is " + err.Error())
			}
		} else if string(value) != "null" {
			if into.Len() == maxItems {
				return errTooMany
			}
			into.SetMapIndex(reflect.ValueOf(name), reflect.ValueOf(text(value)))
		}
	}
	return nil
}
