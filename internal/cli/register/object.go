package register

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// object is a JSON object that keeps its members' order, and the spelling of their values.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

func (o *object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	first, err := decoder.Token()
	if err != nil || first == nil {
		return err
	}
	if first != json.Delim('{') {
		return errors.New("an object is expected")
	}
	for decoder.More() {
		var value json.RawMessage
		name, err := decoder.Token()
		if err = errors.Join(err, decoder.Decode(&value)); err != nil {
			return err
		}
		*o = append(*o, member{name.(string), value})
	}
	return nil
}

func (o object) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, m := range o {
		members = append(members, slices.Concat(encode(m.name), []byte(":"), m.value))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

// get leaves into as it is if there is no such member.
func (o object) get(name string, into any) error {
	if i := o.index(name); i >= 0 {
		return json.Unmarshal(o[i].value, into)
	}
	return nil
}

func (o *object) set(name string, value any) {
	if i := o.index(name); i >= 0 {
		(*o)[i].value = encode(value)
	} else {
		*o = append(*o, member{name, encode(value)})
	}
}

func (o *object) remove(name string) {
	*o = slices.DeleteFunc(*o, func(m member) bool { return m.name == name })
}

// encode indents as the clients do.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		panic(err) // The values are strings, and JSON that has been parsed.
	}
	return text.Bytes()
}
