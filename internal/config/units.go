package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// Size is a number of bytes, written as "512MiB", "2g" or plain bytes. Every unit is a power of 1,024.
type Size int64

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) error {
	written := strings.ReplaceAll(strings.TrimSpace(string(text)), "_", "")
	if strings.HasSuffix(written, "i") {
		written += "B"
	}
	bytes, err := units.RAMInBytes(written)
	if err != nil || bytes < 0 {
		return fmt.Errorf("%q is not a size; write it like \"512MiB\" or \"2GiB\"", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string {
	return units.CustomSize("%.4g %s", float64(s), 1024, []string{"bytes", "KiB", "MiB", "GiB", "TiB"})
}

// Duration is written with its unit, as in "30s", "1h30m" or "7d".
type Duration time.Duration

// UnmarshalText parses a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	written := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	parsed, err := time.ParseDuration(written)
	if days, found := strings.CutSuffix(written, "d"); found {
		var count float64
		count, err = strconv.ParseFloat(days, 64)
		parsed = time.Duration(count * float64(day))
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; give it a unit, like \"30s\", \"15m\" or \"7d\"", text)
	}
	*d = Duration(parsed)
	return nil
}

// Std returns the duration as package time has it.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// ParseBool reads the usual spellings of true and false, and reports whether text is one.
func ParseBool(text string) (value, known bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "1", "yes", "on":
		return true, true
	case "false", "0", "no", "off":
		return false, true
	}
	return false, false
}
