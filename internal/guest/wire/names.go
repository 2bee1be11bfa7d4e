package wire

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// escapeMark starts an escape in a file name. It is U+FFFD and "x", which real names are very unlikely to hold.
const escapeMark = "\uFFFDx"

// escapedByte matches only bytes from 0x80 up, so an escape never stands for a slash, a dot or a NUL.
var escapedByte = regexp.MustCompile(escapeMark + "[89A-F][0-9A-F]")

// EscapeName turns a file name into valid UTF-8, as JSON requires. Each invalid byte becomes escapeMark and two hex digits.
// Text that already looks like an escape has its U+FFFD escaped, so different names stay different.
func EscapeName(name string) string {
	var escaped strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && (size == 1 || escapedByte.MatchString(name[:min(len(name), len(escapeMark)+2)])) {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&escaped, "%s%X", escapeMark, b)
			}
		} else {
			escaped.WriteRune(r)
		}
		name = name[size:]
	}
	return escaped.String()
}

// UnescapeName reverses EscapeName.
func UnescapeName(name string) string {
	return escapedByte.ReplaceAllStringFunc(name, func(escape string) string {
		digits, marked := strings.CutPrefix(escape, escapeMark)
		if !marked {
			return escape // A regexp takes any invalid byte for U+FFFD.
		}
		value, _ := strconv.ParseUint(digits, 16, 8)
		return string([]byte{byte(value)})
	})
}
