package runtimes

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing/fstest"
)

// bunDriver is js/bun.mjs and the modules that it loads at boot, in one file.
const bunDriver = "js/bun-joined.mjs"

//go:embed drivers
var drivers embed.FS

// Drivers returns the files that every sandbox finds in its drivers folder.
func Drivers() fs.FS { return driverFiles() }

var driverFiles = sync.OnceValue(func() fstest.MapFS {
	files := fstest.MapFS{}
	// Embedded files always read.
	_ = fs.WalkDir(drivers, "drivers", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			content, _ := drivers.ReadFile(name)
			files[strings.TrimPrefix(name, "drivers/")] = &fstest.MapFile{Data: content, Mode: 0o444}
		}
		return nil
	})
	files[bunDriver] = &fstest.MapFile{Data: joinForBun(files, "bun.mjs", "common.js", "bun-engine.js", "oneshot.js"), Mode: 0o444}
	return files
})

// joinForBun bundles Bun's driver into one file. Bun does not transpile a file that starts with "// @bun", so it boots an eighth faster.
// Each module may require those before it. Any other file is loaded as usual.
func joinForBun(files fstest.MapFS, entry string, modules ...string) []byte {
	joined := bytes.NewBufferString("// @bun\n" +
		"const joined = {}, require = (name) => joined[name]?.exports ?? import.meta.require(name), __dirname = import.meta.dirname;\n")
	for _, name := range modules {
		fmt.Fprintf(joined, "((module) => {\n%s})(joined[%q] = {});\n", files["js/"+name].Data, "./"+name)
	}
	joined.Write(files["js/"+entry].Data)
	return joined.Bytes()
}
