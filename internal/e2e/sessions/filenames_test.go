//go:build e2e

package sessions

import (
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestFileNamesThatAreNotUTF8(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	// Each file holds its own name in hex. The last three names are valid UTF-8, and only look like an escaped one.
	server.Eval("s", `import os
os.mkdir(b"d\xff")
names = [b"caf\xe9.txt", b"caf\xe8.txt", b"d\xff/\x80\xc3"] + [n.encode() for n in ("caf\ufffd.txt", "caf\ufffdxE9.txt", r"caf\xe9.txt")]
for name in names:
    with open(name, "w") as file: file.write(name.hex())`)

	var listing struct{ Data []struct{ Name, Type string } }
	server.Do("sandbox_file_ops", testbed.FileOp("s", "list", ".", "recursive", true), &listing)
	var files []string
	for _, entry := range listing.Data {
		if entry.Type == "file" {
			files = append(files, entry.Name)
			testbed.WriteText(server, "s", entry.Name, testbed.ReadText(server, "s", entry.Name)+"!")
		}
	}
	testbed.Contains(t, strings.Join(files, " "), "caf\uFFFDxE9.txt", "caf\uFFFD.txt", `caf\xe9.txt`)
	testbed.WantShown(t, server.Eval("s", `[open(name).read() == name.hex() + "!" for name in names].count(True)`), "6")

	for _, name := range files {
		server.Do("sandbox_file_ops", testbed.FileOp("s", "delete", name), nil)
	}
	testbed.WantShown(t, server.Eval("s", `os.listdir(b"."), os.listdir(b"d\xff")`), `([b'd\xff'], [])`)

	inOneShot := server.Run("python", `import os; os.listdir(b".")`, testbed.Args{"files": map[string]string{"caf\uFFFDxE9.txt": ""}})
	testbed.WantShown(t, inOneShot, `[b'caf\xe9.txt']`)
}
