package config

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ctrbox/internal/api/fault"
)

// DefaultFile is read where it exists and no other file is named.
const DefaultFile = "/etc/ctrbox/config.toml"

// otherVariables are the names that other tools have made customary. Our own win over them.
var otherVariables = map[string]string{"address": "CONTAINERD_ADDRESS", "log_level": "LOG_LEVEL"}

// Load reads the file, then the variables, then flags, which maps keys such as "limits.memory" to values.
// An empty file means CTRBOX_CONFIG, or else DefaultFile.
func Load(file string, flags map[string]string) (*Config, error) {
	const unset = math.MinInt
	c := Default()
	c.Pool.Min = unset
	if err := c.readFile(cmp.Or(file, os.Getenv("CTRBOX_CONFIG"))); err != nil {
		return nil, err
	}
	for key, field := range fields(reflect.ValueOf(c).Elem(), "") {
		variable := Variable(key)
		for _, source := range [][2]string{
			{otherVariables[key], os.Getenv(otherVariables[key])}, {variable, os.Getenv(variable)}, {"--" + strings.ReplaceAll(key, "_", "-"), flags[key]},
		} {
			if value := strings.TrimSpace(source[1]); value != "" {
				if err := set(field, value); err != nil {
					return nil, fault.New(fault.InvalidArgument, "%s: %v", source[0], err)
				}
			}
		}
	}
	if c.Pool.minIsSet = c.Pool.Min != unset; !c.Pool.minIsSet {
		c.Pool.Min = Default().Pool.Min
	}
	return c, c.validate()
}

// Given returns, by key, the settings that are set by ctrbox's own variables or by these flags.
func Given(flags map[string]string) map[string]string {
	given := map[string]string{}
	for key := range fields(reflect.ValueOf(Default()).Elem(), "") {
		for _, value := range []string{os.Getenv(Variable(key)), flags[key]} {
			if value = strings.TrimSpace(value); value != "" {
				given[key] = value
			}
		}
	}
	return given
}

// CheckSame refuses any given setting that differs from c. Ignoring it could leave a caller with looser limits than they asked for.
func (c *Config) CheckSame(given map[string]string) error {
	if _, named := given["config"]; named {
		return fault.New(fault.Blocked, "the daemon reads only root's configuration; drop --config and CTRBOX_CONFIG")
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		own := fields(reflect.ValueOf(c).Elem(), "")[key]
		if own.IsValid() {
			theirs := reflect.New(own.Type()).Elem()
			if set(theirs, given[key]) == nil && reflect.DeepEqual(theirs.Interface(), own.Interface()) {
				continue
			}
		}
		return fault.New(fault.Blocked, "the setting %.60s is the daemon's, and only root can change it; drop its flag or %.60s, or have root set it in %s",
			key, Variable(key), DefaultFile)
	}
	return nil
}

// Variable returns the environment variable for a key such as "limits.memory".
func Variable(key string) string {
	return "CTRBOX_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

func (c *Config) readFile(named string) error {
	path := cmp.Or(named, DefaultFile)
	content, err := os.ReadFile(path)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fault.New(fault.InvalidArgument, "cannot read the configuration (%v); correct --config or CTRBOX_CONFIG", err)
	}
	err = toml.NewDecoder(TextReader(bytes.NewReader(content))).DisallowUnknownFields().Decode(c)
	var unknown *toml.StrictMissingError
	var malformed *toml.DecodeError
	switch {
	case errors.As(err, &unknown):
		line, _ := unknown.Errors[0].Position()
		return fault.New(fault.InvalidArgument, "%s, line %d: there is no setting %q; docs/configuration.md lists them",
			path, line, strings.Join(unknown.Errors[0].Key(), "."))
	case errors.As(err, &malformed):
		line, _ := malformed.Position()
		if strings.Contains(malformed.Error(), "cannot decode TOML") { // The rest names a Go type.
			return fault.New(fault.InvalidArgument,
				"%s, line %d: the value has the wrong type; write text in quotes, a number, true or false without, and a list in brackets", path, line)
		}
		return fault.New(fault.InvalidArgument, "%s, line %d: %s; correct that line", path, line, strings.TrimPrefix(malformed.Error(), "toml: "))
	case err != nil:
		return fault.New(fault.InvalidArgument, "%s: %v", path, err)
	}
	return nil
}

// TextReader reads a text file as UTF-8, also one that a Windows program saved with a byte order mark or as UTF-16.
func TextReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// DecodeText is TextReader for a whole file.
func DecodeText(content []byte) (string, error) {
	decoded, err := io.ReadAll(TextReader(bytes.NewReader(content)))
	return string(decoded), err
}

// fields maps each key to its field.
func fields(table reflect.Value, prefix string) map[string]reflect.Value {
	all := map[string]reflect.Value{}
	for declared, field := range table.Fields() {
		if key := prefix + declared.Tag.Get("toml"); field.Kind() == reflect.Struct {
			maps.Copy(all, fields(field, key+"."))
		} else if declared.IsExported() {
			all[key] = field
		}
	}
	return all
}

// set parses text into a field. A list is "a,b", and a map "a=1,b=2".
func set(field reflect.Value, text string) error {
	if parser, ok := field.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return parser.UnmarshalText([]byte(text))
	}
	switch field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Bool:
		value, known := ParseBool(text)
		if !known {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		field.SetBool(value)
	case reflect.Int, reflect.Int64:
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		field.SetInt(value)
	case reflect.Float64:
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return fmt.Errorf("%q is not a number; write it like 1.5", text)
		}
		field.SetFloat(value)
	case reflect.Slice, reflect.Map:
		return setItems(field, strings.Split(text, ","))
	default:
		return errors.New("this setting can be made only in the configuration file")
	}
	return nil
}

func setItems(field reflect.Value, items []string) error {
	field.SetZero()
	if field.Kind() == reflect.Map {
		field.Set(reflect.MakeMap(field.Type()))
	}
	for _, item := range items {
		value := reflect.New(field.Type().Elem()).Elem()
		if field.Kind() == reflect.Slice {
			if err := set(value, strings.TrimSpace(item)); err != nil {
				return err
			}
			field.Set(reflect.Append(field, value))
			continue
		}
		name, text, found := strings.Cut(item, "=")
		if !found {
			return fmt.Errorf("%q is not of the form name=value", item)
		}
		if err := set(value, strings.TrimSpace(text)); err != nil {
			return err
		}
		field.SetMapIndex(reflect.ValueOf(strings.TrimSpace(name)), value)
	}
	return nil
}
