//go:build e2e

package sessions

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/jpeg"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

type folderPage struct {
	Data []struct {
		Name, Type, ModifiedAt string
		Size                   int
	}
	Size, NextOffset int
}

func TestFileOperations(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python")
	const tool = "sandbox_file_ops"

	t.Run("binary data", func(t *testing.T) {
		server := server.In(t)
		data := make([]byte, 1<<20)
		for i := range data {
			data[i] = byte(i)
		}
		server.Do(tool, testbed.FileOp("s", "write", "new dir/é.bin", "encoding", "Base64", "content", base64.StdEncoding.EncodeToString(data)), nil)
		ran := server.Eval("s", "import hashlib\nwith open('new dir/é.bin', 'r+b') as f: print(hashlib.sha256(f.read()).hexdigest()); f.write(b'\\xff')")
		testbed.PrintsExactly(fmt.Sprintf("%x\n", sha256.Sum256(data)))(t, ran)
		for _, more := range [][]any{nil, {"limit", 10 << 20}} {
			if testbed.ReadText(server, "s", "/workspace/new dir/é.bin", more...) != string(append(data, 0xff)) {
				t.Errorf("the bytes differ with %v", more)
			}
		}
		server.Refused(tool, testbed.FileOp("s", "read", "new dir/é.bin", "encoding", "utf-8"), "invalid_argument", "base64")
		server.Refused(tool, testbed.FileOp("s", "write", "x", "encoding", "base64", "content", "not*base64"), "invalid_argument", "base64")
	})

	t.Run("pages of text split no character", func(t *testing.T) {
		server := server.In(t)
		text := "a" + strings.Repeat("€", 40_000)
		testbed.WriteText(server, "s", "text", text)
		var page testbed.FilePage
		if server.Do(tool, testbed.FileOp("s", "read", "text"), &page); page.Encoding != "utf8" || page.NextOffset != 48<<10-2 || page.Size != len(text) {
			t.Errorf("%s, next %d of %d", page.Encoding, page.NextOffset, page.Size)
		}
		testbed.WriteText(server, "s", "short", "€€")
		if testbed.ReadText(server, "s", "text") != text || testbed.ReadText(server, "s", "short", "limit", 1, "encoding", "utf8") != "€€" {
			t.Error("the text differs")
		}
	})

	t.Run("names", func(t *testing.T) {
		server := server.In(t)
		testbed.WriteText(server, "s", "names/a.txt", "1")
		server.Do(tool, testbed.FileOp("s", "write", "./names/../names/a.txt", "content", "2", "append", "true"), nil)
		for _, name := range []string{"v1..2.txt", "a%20b", "-rf", "$(x) *", "empty"} {
			testbed.WriteText(server, "s", "names/"+name, "")
		}
		var folder folderPage
		server.Do(tool, testbed.FileOp("s", "list", "names/"), &folder)
		if got := fmt.Sprint(len(folder.Data), folder.Data[0].Name, folder.Data[3].Size, folder.Data[3].Type); got != "6$(x) *2file" {
			t.Errorf("%+v", folder)
		}
		if got := server.Do(tool, testbed.FileOp("s", "read", "names/empty"), nil).Text(); got != `{"success":true,"data":"","encoding":"utf8","size":0}` {
			t.Error(got)
		}
		refusal := server.Refused(tool, testbed.FileOp("s", "delete", "names"), "invalid_argument", "recursive")
		testbed.Contains(t, string(refusal.Structured), `"success":false`, `"error":"invalid_argument: `)
		server.Do(tool, testbed.FileOp("s", "delete", "names", "recursive", true), nil)
		server.Refused(tool, testbed.FileOp("s", "read", "names/a.txt"), "not_found", "names/a.txt")
		server.Refused(tool, testbed.FileOp("s", "write", "x"), "invalid_argument", "content is missing")
		server.Refused(tool, testbed.FileOp("s", "delete", "/workspace", "recursive", true), "invalid_argument", "cannot be deleted")
	})

	t.Run("a write keeps the mode and follows a link", func(t *testing.T) {
		server := server.In(t)
		server.Eval("s", "touch go.sh; chmod +x go.sh; ln -s /workspace/go.sh link", inBash)
		testbed.WriteText(server, "s", "link", "#!/bin/sh\necho ran")
		server.Do(tool, testbed.FileOp("s", "delete", "link"), nil)
		testbed.PrintsExactly("ran\n")(t, server.Eval("s", "./go.sh", inBash))
	})

	t.Run("paths that leave the workspace", func(t *testing.T) {
		server := server.In(t)
		server.Eval("s", "ln -s /etc out; ln -s ../dev/shm/new dangling; ln -s /proc/self/mem mem", inBash)
		paths := []string{"../etc/passwd", "/etc/passwd", "a/../../dev/shm/x", "out/passwd", "dangling", "mem", "/workspace2/x"}
		for _, path := range paths {
			server.Refused(tool, testbed.FileOp("s", "read", path), "blocked", "workspace")
			server.Refused(tool, testbed.FileOp("s", "write", path, "content", "x"), "blocked", "workspace")
		}
		var audited struct{ Events []struct{ EventType string } }
		if server.Do("sandbox_security", testbed.Args{"action": "violations"}, &audited); len(audited.Events) != 2*len(paths) {
			t.Errorf("%+v", audited)
		}
	})

	t.Run("special files", func(t *testing.T) {
		server := server.In(t)
		server.Eval("s", "mkfifo fifo; ln -s loop loop; ln -s /dev/zero device", inBash)
		for path, phrase := range map[string]string{"fifo": "FIFO", "loop": "loop", ".": "folder"} {
			server.Refused(tool, testbed.FileOp("s", "read", path), "invalid_argument", phrase)
			server.Refused(tool, testbed.FileOp("s", "write", path, "content", "x", "append", true), "invalid_argument", phrase)
		}
		server.Refused(tool, testbed.FileOp("s", "read", "device"), "blocked")
		server.Refused(tool, testbed.FileOp("s", "list", "fifo/x"), "invalid_argument")
	})

	t.Run("100,000 files", func(t *testing.T) {
		server := server.In(t)
		testbed.PrintsExactly("")(t, server.Eval("s", "mkdir many; (cd many; seq -w 0 99999 | xargs touch)", inBash,
			testbed.Args{"timeout": 120_000, "wait": 120_000}))
		var first, last folderPage
		reply := server.Do(tool, testbed.FileOp("s", "list", "many"), &first)
		server.Do(tool, testbed.FileOp("s", "list", "many", "offset", 99_999), &last)
		if first.Size != 100_000 || first.NextOffset != len(first.Data) || reply.Bytes > 100_000 || last.Data[0].Name != "99999" || last.NextOffset != 0 {
			t.Errorf("%d of %d in %d bytes; last %+v", len(first.Data), first.Size, reply.Bytes, last)
		}
	})

	t.Run("images", func(t *testing.T) {
		server := server.In(t)
		for _, side := range []int{16, 1200} {
			noise := image.NewGray(image.Rect(0, 0, side, side))
			_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
			var file bytes.Buffer
			_ = png.Encode(&file, noise)
			server.Do(tool, testbed.FileOp("s", "write", "picture", "encoding", "base64", "content", base64.StdEncoding.EncodeToString(file.Bytes())), nil)
			reply := server.Do(tool, testbed.FileOp("s", "read", "picture"), nil)
			if len(reply.Images()) != 1 || len(reply.Text()) > 100 {
				t.Fatalf("%.200s", reply.Text())
			}
			block := reply.Images()[0]
			if _, format, err := image.Decode(bytes.NewReader(block.Data)); err != nil || block.MIMEType != "image/"+format ||
				side == 16 && !bytes.Equal(block.Data, file.Bytes()) {
				t.Errorf("%s, %s: %v", block.MIMEType, format, err)
			}
			if testbed.ReadText(server, "s", "picture", "encoding", "base64") != file.String() {
				t.Error("with an encoding, the bytes differ")
			}
		}
	})
}
