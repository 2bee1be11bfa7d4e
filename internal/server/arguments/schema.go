package arguments

import (
	"reflect"
	"strings"
	"sync"
	"time"

	"ctrbox/runtimes"
)

// Schema is the part of JSON Schema that every client understands.
type Schema struct {
	Type                 string             `json:"type,omitempty"`
	Description          string             `json:"description,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Items                *Schema            `json:"items,omitempty"`
	Properties           map[string]*Schema `json:"properties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *Schema            `json:"additionalProperties,omitempty"`
	// Order lists Properties as they were declared.
	Order []string `json:"-"`
}

// SchemaOf describes a type of package api.
func SchemaOf(t reflect.Type) *Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return SchemaOf(t.Elem())
	case reflect.Interface:
		return &Schema{}
	case reflect.String:
		return &Schema{Type: "string"}
	case reflect.Bool:
		return &Schema{Type: "boolean"}
	case reflect.Float64:
		return &Schema{Type: "number"}
	case reflect.Slice:
		return &Schema{Type: "array", Items: SchemaOf(t.Elem())}
	case reflect.Map:
		if t.Elem().Kind() == reflect.Interface {
			return &Schema{Type: "object"}
		}
		return &Schema{Type: "object", AdditionalProperties: SchemaOf(t.Elem())}
	case reflect.Struct:
		return structSchema(t)
	default:
		return &Schema{Type: "integer"}
	}
}

func structSchema(t reflect.Type) *Schema {
	if t == reflect.TypeFor[time.Time]() {
		return &Schema{Type: "string"}
	}
	schema := &Schema{Type: "object", Properties: map[string]*Schema{}}
	for _, f := range fieldsOf(t) {
		declared := t.FieldByIndex(f.index)
		property := SchemaOf(declared.Type)
		property.Description = declared.Tag.Get("help")
		if choices := declared.Tag.Get("enum"); choices != "" {
			languages := strings.Join(runtimes.Names(runtimes.Languages()), ",")
			property.Enum = strings.Split(strings.ReplaceAll(choices, "{languages}", languages), ",")
		}
		schema.Properties[f.name], schema.Order = property, append(schema.Order, f.name)
		if f.required {
			schema.Required = append(schema.Required, f.name)
		}
	}
	return schema
}

// field is a struct's field that has a name in JSON.
type field struct {
	name     string
	index    []int
	required bool
}

type fields []field

var fieldCache sync.Map

func fieldsOf(t reflect.Type) fields {
	if known, ok := fieldCache.Load(t); ok {
		return known.(fields)
	}
	var found fields
	for _, declared := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(declared.Tag.Get("json"), ","); name != "" && name != "-" {
			found = append(found, field{name: name, index: declared.Index, required: options == ""})
		}
	}
	fieldCache.Store(t, found)
	return found
}

// find takes a name in any letter case, and in snake case too.
func (all fields) find(name string) *field {
	name = strings.ReplaceAll(name, "_", "")
	for i := range all {
		if strings.EqualFold(all[i].name, name) {
			return &all[i]
		}
	}
	return nil
}

func (all fields) names() string {
	names := make([]string, len(all))
	for i, f := range all {
		names[i] = f.name
	}
	return strings.Join(names, ", ")
}
