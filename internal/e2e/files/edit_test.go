//go:build e2e

package files

import (
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const tool = "sandbox_file_ops"

func TestEditKeepsAllButTheMatch(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	server.Shell("s", `printf 'caf\xe9\r\ndef f():\r\n\treturn 1\r\nx = 1\r\ny = 1' >a.py; chmod 750 a.py; ln -s a.py link`)
	edit := func(old, replacement string, more ...any) testbed.Args {
		return testbed.FileOp("s", "edit", "link", append(more, "old", old, "new", replacement)...)
	}
	before := testbed.ReadText(server, "s", "a.py")
	server.Refused(tool, edit("def f():\n    return 1", ""), "not_found", "line 2:\ndef f():\r\n\treturn 1")
	server.Refused(tool, edit("something else entirely", ""), "not_found", "read the file again")
	server.Refused(tool, edit("1", "2"), "invalid_argument", "3 times, at the lines 3, 4, 5", "all")
	server.Refused(tool, edit("1", strings.Repeat("2", 3<<20), "all", true), "too_large")
	server.Refused(tool, edit("", "x"), "invalid_argument", "old is missing")
	server.Refused(tool, testbed.FileOp("s", "edit", "a.py", "old", "x"), "invalid_argument", "new is missing")
	server.Refused(tool, testbed.FileOp("s", "write", "a.py", "content", "", "old", "x"), "invalid_argument", "edit")
	if now := testbed.ReadText(server, "s", "a.py"); now != before {
		t.Errorf("a refusal left %q", now)
	}
	server.Do(tool, edit("f():\n\treturn 1", "g():\n\t$1 \\0"), nil)
	testbed.Contains(t, server.Do(tool, edit(" = 1", " = 2\nz", "all", true), nil).Text(), `"replaced":2`)
	bed.Must("files", "edit", "s:a.py", "x = 2", "")
	if got := testbed.ReadText(server, "s", "a.py") + server.Shell("s", "stat -c ' %a %F' a.py link"); got !=
		"caf\xe9\r\ndef g():\r\n\t$1 \\0\r\n\r\nz\r\ny = 2\r\nz 750 regular file\n 777 symbolic link\n" {
		t.Errorf("got %q", got)
	}
}

func TestReadingByLines(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	server.Create("s", "bash")
	server.Shell("s", `seq 100000 >numbers; { echo a; head -c 200000 /dev/zero | tr '\0' x; printf '\nlast'; } >long`)
	read := func(path string, more ...any) (page struct {
		Data                 string
		NextLine, NextOffset int
		Notes                []string
	},
	) {
		server.Do(tool, testbed.FileOp("s", "read", path, more...), &page)
		return page
	}
	if page := read("numbers", "line", 99_998, "lines", 2); page.Data != "99998\n99999\n" || page.NextLine != 100_000 {
		t.Errorf("got %+v", page)
	}
	var whole strings.Builder
	for line := 1; line != 0; {
		page := read("numbers", "line", line)
		if whole.WriteString(page.Data); !strings.HasPrefix(page.Data, fmt.Sprintln(line)) {
			t.Fatalf("the page of line %d is %.20q", line, page.Data)
		}
		line = page.NextLine
	}
	if whole.String() != testbed.ReadText(server, "s", "numbers") {
		t.Error("the pages differ from the file")
	}
	if page := read("long", "line", 2); page.NextOffset != 2+len(page.Data) || page.NextLine != 0 || len(page.Notes) != 1 {
		t.Errorf("got %d bytes, %d and %q", len(page.Data), page.NextOffset, page.Notes)
	}
	testbed.Contains(t, read("long", "line", 4).Notes[0], "only 3 lines")
	server.Refused(tool, testbed.FileOp("s", "read", "long", "line", 0), "invalid_argument", "from 1")
	if got := bed.Must("files", "read", "s:long", "--line", "3"); got != "last" {
		t.Errorf("got %q", got)
	}
}

func TestPathsInTmpAndHome(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	for _, path := range []string{"/tmp/a/one", "~/.config/two", "/home/sandbox/three"} {
		testbed.WriteText(server, "s", path, path+" ")
	}
	if got := server.Shell("s", "ln -s /tmp/a link; cat /tmp/a/one ~/.config/two ~/three"); got != "/tmp/a/one ~/.config/two /home/sandbox/three " {
		t.Errorf("got %q", got)
	}
	testbed.Contains(t, testbed.ReadText(server, "s", "link/one"), "/tmp/a/one")
	server.Refused(tool, testbed.FileOp("s", "delete", "/tmp", "recursive", true), "invalid_argument")
	for _, path := range []string{"/tmp/../etc/passwd", "~/..", "/tmpx", "/ctrbox/call/main.sh"} {
		server.Refused(tool, testbed.FileOp("s", "read", path), "blocked")
	}
}
