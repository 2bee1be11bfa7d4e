package mirrors

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/ini.v1"

	"ctrbox/internal/api/fault"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readFile parses one of a manager's files, and reports whether the file exists. If it cannot be read or parsed, Check refuses that manager.
func (h host) readFile(manager, path string, parse func(text string) error) bool {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false
	}
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err == nil {
		err = parse(lineEnds.Replace(string(content)))
	}
	if err != nil {
		h.unreadable[manager] = fault.New(fault.InstallFailed,
			"cannot read the host's %s (%s), which may name a private registry, so nothing was installed; "+
				"ask the operator to correct or remove that file", path, err)
	}
	return true
}

// parseTOML and parseINI drop the parsers' own messages, which quote the file and so could hold a password.
func parseTOML(text string, config any) error {
	err := toml.Unmarshal([]byte(text), config)
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		return fmt.Errorf("line %d is not valid TOML, or its value has the wrong type", line)
	}
	if err != nil {
		return errors.New("it is not valid TOML")
	}
	return nil
}

// parseINI calls set for each key, those before any heading first. It leaves a value's "#", ";" and last backslash alone.
func parseINI(text string, options ini.LoadOptions, set func(section, key, value string)) error {
	options.IgnoreInlineComment, options.IgnoreContinuation = true, true
	file, err := ini.LoadSources(options, []byte(text))
	if err != nil {
		return errors.New("a line is neither a [heading] nor a key with a value")
	}
	for _, section := range file.Sections() {
		for _, key := range section.Keys() {
			set(section.Name(), key.Name(), key.Value())
		}
	}
	return nil
}
