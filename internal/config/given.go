package config

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
)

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
