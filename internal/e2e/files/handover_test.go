//go:build e2e

package files

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

func export(server *testbed.Server, path string) mcpclient.Execution {
	server.T.Helper()
	return server.Do(tool, testbed.FileOp("s", "export", path), nil).Execution()
}

func names(files []mcpclient.File) (all string) {
	for _, file := range files {
		all += file.Name + " "
	}
	return strings.TrimSpace(all)
}

// wantFile checks a handed-over file's content and owner, and that it is a plain one.
func wantFile(t *testing.T, file mcpclient.File, content string, uid uint32) {
	t.Helper()
	got, err := os.ReadFile(file.Path)
	if err != nil || string(got) != content || file.Size != int64(len(content)) {
		t.Fatalf("%+v holds %.100q: %v", file, got, err)
	}
	for _, path := range []string{file.Path, filepath.Dir(file.Path)} {
		if info, _ := os.Lstat(path); info.Sys().(*syscall.Stat_t).Uid != uid || !info.IsDir() && info.Mode()&^0o644 != 0 {
			t.Errorf("%s has the mode %v, and belongs to %d", path, info.Mode(), info.Sys().(*syscall.Stat_t).Uid)
		}
	}
}

func readResource(server *testbed.Server, uri string) (string, error) {
	answer, err := server.Send("resources/read", testbed.Args{"uri": uri}).Await(server.T.Context())
	var result struct {
		Contents []struct {
			Text string
			Blob []byte
		}
	}
	if err != nil || json.Unmarshal(answer.Result, &result) != nil {
		return "", err
	}
	return result.Contents[0].Text + string(result.Contents[0].Blob), nil
}

func TestTheReportInTheDocs(t *testing.T) {
	bed := testbed.New(t)
	server := bed.Serve()
	var ran mcpclient.Execution
	server.RunDocBlock("files.md", 0, &ran)
	wantFile(t, ran.Files[0], "year,total\n2025,42\n", 0)
	if text, err := readResource(server, ran.Files[0].URI); text != "year,total\n2025,42\n" || len(ran.Notes) > 0 {
		t.Errorf("got %q, %v, %q", text, err, ran.Notes)
	}
	if _, err := readResource(server, ran.Files[0].URI+"/../../../"+filepath.Base(bed.StateDir)+"/state.json"); err == nil {
		t.Error("a file outside the outbox was served")
	}
	testbed.Contains(t, bed.Run(nil, "run", "-l", "bash", "-c", "echo >a", "--output", "a", "--usage").Stderr, bed.Outbox(), "CPU time")
}

func TestOutputsOfACall(t *testing.T) {
	folder := testbed.PublicFolder(t)
	testbed.WriteHostFile(t, filepath.Join(folder, "data"), "mounted")
	server := testbed.New(t, "CTRBOX_MOUNTS="+folder).Serve()
	const script = "mkdir -p out/deep; cp in/data out/a.csv; touch out/deep/b.csv out/.c.csv out/d.txt '[e]'; exit 3"
	run := func(outputs ...string) mcpclient.Execution {
		mounts := []testbed.Args{{"source": folder, "target": "in"}}
		return server.Run("bash", script, testbed.Args{"outputs": outputs, "files": testbed.Args{"sent": ""}, "mounts": mounts})
	}
	for pattern, want := range map[string]string{
		"out/*.csv": "a.csv", "**/*.csv": "a.csv deep/b.csv", "out": "out/.c.csv out/a.csv out/d.txt out/deep/b.csv", "[e]": "[e]", "/workspace/in/data": "data",
	} {
		if got := run(pattern); names(got.Files) != want || got.ExitCode != 3 {
			t.Errorf("%s gave %s", pattern, got.Text())
		}
	}
	ran := run("out/a.csv", "out/deep", "absent")
	wantFile(t, ran.Files[0], "mounted", 0)
	testbed.HasNote(t, ran, "matched no file: absent", `discarded: [e], out/d.txt. To hand them to the user, name them in "outputs"`)
	if link := ran.Content[1]; link.Type != "resource_link" || link.URI != ran.Files[0].URI {
		t.Errorf("got %+v", ran.Content)
	}
	testbed.HasNote(t, run("/etc/passwd"), "Nothing was handed over", "leads out")

	server.Create("s", "bash")
	testbed.HasNote(t, server.Eval("s", "until [ -e go ]; do sleep 0.05; done; echo late >late", testbed.Args{"wait": 1, "outputs": "late"}), "Give outputs again")
	testbed.WriteText(server, "s", "go", "")
	wantFile(t, server.Eval("s", "", testbed.Args{"outputs": "late"}).Files[0], "late\n", 0)
}

func TestOnlyPlainFilesReachTheHost(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	server.Shell("s", `mkdir d; cd d; printf '\0\xff' >tool; chmod 6777 tool; mkfifo fifo
		ln -s /etc/passwd link; ln -s /tmp folder; touch /tmp/x ..x $'a\nb\xe9'`)
	got := export(server, "d")
	if testbed.HasNote(t, got, "d/fifo, d/folder, d/link"); names(got.Files) != "d/..x d/a\nb\uFFFDxE9 d/tool" {
		t.Fatalf("got %s", got.Text())
	}
	wantFile(t, got.Files[2], "\x00\xff", 0)
	if again := export(server, "d/tool").Files[0]; again.Path == got.Files[2].Path {
		t.Error("a file was replaced")
	}
	for path, code := range map[string]string{"d/link": "invalid_argument", "d/fifo": "invalid_argument", "../x": "blocked", "absent": "not_found"} {
		server.Refused(tool, testbed.FileOp("s", "export", path), code)
	}
	server.Shell("s", "mkdir many; cd many; touch $(seq 500)")
	testbed.HasNote(t, export(server, "many"), "500 files were handed over")
}

func TestALargeFileGrowsNoProcess(t *testing.T) {
	bed := testbed.New(t)
	daemon := bed.Listen()
	command := daemon.User(64101).Command("serve")
	server := testbed.Connect(t, command)
	server.Create("s", "bash")
	want := server.Shell("s", "head -c 500M /dev/urandom | tee big | sha256sum")
	file, err := os.Open(export(server, "big").Files[0].Path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil || !strings.HasPrefix(want, fmt.Sprintf("%x", sum.Sum(nil))) {
		t.Errorf("the file differs: %v", err)
	}
	for _, pid := range []int{command.Process.Pid, daemon.PID()} {
		if peak := host.Number(fmt.Sprintf("/proc/%d/status", pid), "VmHWM:") >> 10; peak == 0 || peak > 100 {
			t.Errorf("a process has grown to %d MiB", peak)
		}
	}
	if peak := server.Shell("s", "awk '/VmHWM/ { print ($2 < 40000) }' /proc/1/status"); peak != "1\n" {
		t.Error("the agent has grown")
	}
}

func TestFilesBelongToThePersonWhoRunsTheClient(t *testing.T) {
	const uid, nobody = 64101, 65534
	hand := func(server *testbed.Server) mcpclient.Execution {
		return server.Run("bash", "mkdir d; echo hi >d/a", testbed.Args{"outputs": "d"})
	}
	bed := testbed.New(t, "CTRBOX_OUTBOX=")
	user := bed.Listen().User(uid)
	file := hand(user.Serve()).Files[0]
	if wantFile(t, file, "hi\n", uid); !strings.HasPrefix(file.Path, user.Home+"/ctrbox-out/") {
		t.Errorf("got %+v", file)
	}
	user.Env = append(user.Env, "CTRBOX_OUTBOX=~/mine")
	testbed.Contains(t, hand(user.Serve()).Files[0].Path, user.Home+"/mine/")

	folder := testbed.PublicFolder(t)
	throughSudo := bed.With(t, fmt.Sprint("SUDO_UID=", nobody), "CTRBOX_OUTBOX="+folder+"/out").Serve()
	testbed.HasNote(t, hand(throughSudo), "permission denied")
	if err := os.Chown(folder, nobody, nobody); err != nil {
		t.Fatal(err)
	}
	wantFile(t, hand(throughSudo).Files[0], "hi\n", nobody)
}

func TestOutboxesThatAreRefused(t *testing.T) {
	bed, folder := testbed.New(t), testbed.PublicFolder(t)
	if err := os.Symlink(folder, folder+"/link"); err != nil {
		t.Fatal(err)
	}
	bed.Must("sessions", "create", "s", "-l", "bash")
	bed.Must("run", "-s", "s", "-c", "head -c 600K /dev/zero >a; truncate -s 100G sparse")
	for phrase, settings := range map[string][]string{
		"where sandboxes may write": {"CTRBOX_MOUNTS=" + folder + "/link:rw", "CTRBOX_OUTBOX=" + folder + "/out"},
		"is a link":                 {"CTRBOX_OUTBOX=" + folder + "/link/out"},
		"strict writes no file":     {"CTRBOX_SECURITY=strict", "CTRBOX_OUTBOX="},
	} {
		testbed.Contains(t, bed.With(t, settings...).Run(nil, "files", "export", "s:a").Stderr, "blocked", phrase)
	}
	if entries, _ := os.ReadDir(folder); len(entries) != 1 {
		t.Errorf("the refusals left %v", entries)
	}
	server := bed.With(t, "CTRBOX_LIMITS_OUTBOX=1MiB", "CTRBOX_SECURITY=strict").Serve()
	first := export(server, "a").Files[0]
	server.Refused(tool, testbed.FileOp("s", "export", "a"), "too_large", "delete files in "+bed.Outbox())
	server.Refused(tool, testbed.FileOp("s", "export", "sparse"), "too_large", "sparse")
	if err := os.Remove(first.Path); err != nil {
		t.Fatal(err)
	}
	export(server, "a")
}

func TestATokenGetsResourcesThatExpire(t *testing.T) {
	bed := testbed.New(t, "CTRBOX_SERVER_FILES_SIZE=10MiB")
	own, other := testbed.AddToken(bed, "own"), testbed.AddToken(bed, "other")
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	server, stranger := daemon.OverHTTP(http.DefaultClient, own), daemon.OverHTTP(http.DefaultClient, other)
	server.Create("s", "bash")
	server.Shell("s", "{ head -c 6M /dev/zero; echo end; } >'big #1?'")
	file := export(server, "big #1?").Files[0]
	if _, err := os.Stat(bed.Outbox()); file.Path != "" || err == nil {
		t.Errorf("a token's file reached the outbox: %+v", file)
	}
	if rest, err := readResource(server, file.URI+"?offset=6291456"); rest != "end\n" {
		t.Errorf("got %q, %v", rest, err)
	}
	_, err := readResource(server, file.URI)
	testbed.Contains(t, fmt.Sprint(err), "too_large", "?offset=0")
	owner := filepath.Base(filepath.Dir(filepath.Dir(onlyMatch(t, bed.StateDir+"/outbox/*/*/*"))))
	for _, uri := range []string{file.URI, strings.Replace(file.URI, "outbox/", "outbox/../"+owner+"/", 1), "file://" + bed.StateDir + "/tokens.json"} {
		_, err = readResource(stranger, uri+"?offset=0")
		testbed.Contains(t, fmt.Sprint(err), "not_found")
	}
	server.Refused(tool, testbed.FileOp("s", "export", "big #1?"), "too_large", "server.files_size")
	bed.With(t, "CTRBOX_SERVER_FILES_FOR=1s").Listen()
	testbed.Eventually(t, "the file has expired", func() bool {
		_, err := readResource(server, file.URI+"?offset=6291456")
		return err != nil
	})
	export(server, "big #1?")
}

func onlyMatch(t *testing.T, pattern string) string {
	matches, _ := filepath.Glob(pattern)
	if len(matches) != 1 {
		t.Fatalf("%s matches %v", pattern, matches)
	}
	return matches[0]
}
