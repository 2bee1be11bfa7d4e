//go:build e2e

package frontends

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

const daemonAda, daemonBob = 64101, 64102

// daemonFails checks that a command has failed with these words, and printed nothing else.
func daemonFails(t *testing.T, output testbed.Output, phrases ...string) {
	t.Helper()
	if output.ExitCode == 0 || output.Stdout != "" {
		t.Errorf("want a failure with %q, got %+v", phrases, output)
	}
	testbed.Contains(t, output.Stderr, phrases...)
}

func daemonInUse(server *testbed.Server) int {
	var found struct{ Pool struct{ InUse int } }
	server.Do("sandbox_inspect", testbed.Args{"target": "pool"}, &found)
	return found.Pool.InUse
}

// daemonAwaitFile waits until a session's code has made a file.
func daemonAwaitFile(server *testbed.Server, session, path string) {
	server.T.Helper()
	testbed.Eventually(server.T, path+" is there", func() bool {
		return !server.Try("sandbox_file_ops", testbed.Args{"session": session, "operation": "read", "path": path}).IsError
	})
}

// daemonUntil is Bash that makes the file "started", and then waits for the file "go".
const daemonUntil = "touch started; until test -e go; do sleep .02; done; echo finished"

func daemonLetGo(server *testbed.Server, session string) {
	server.Do("sandbox_file_ops", testbed.Args{"session": session, "operation": "write", "path": "go", "content": ""}, nil)
}

func TestDaemonRunsAUsersCommands(t *testing.T) {
	ada := testbed.New(t).Listen().User(daemonAda)
	raw := strings.Repeat("\x00\xfe\r\n", 200_000)
	if err := os.WriteFile(filepath.Join(ada.Home, "in.bin"), []byte(raw), 0o755); err != nil {
		t.Fatal(err)
	}
	ran := ada.Run(strings.NewReader(raw), "run", "-l", "bash", "-c", `cat - in.bin; echo "$1" >&2; exit 3`, "--file", "in.bin", "--", "a b")
	if ran.Stdout != raw+raw || ran.Stderr != "a b\n" || ran.ExitCode != 3 {
		t.Errorf("run gave %d bytes, %q and exit %d", len(ran.Stdout), ran.Stderr, ran.ExitCode)
	}

	if listed := ada.Must("sessions", "--json"); listed != "[]\n" {
		t.Errorf("no sessions are %q", listed)
	}
	ada.Must("sessions", "create", "s", "-l", "bash")
	batch := ada.Run(strings.NewReader(`{"id":1,"session":"s","code":"sleep .1; k=4"}`+"\n"+`{"id":2,"session":"s","code":"echo $k"}`), "run", "--batch")
	testbed.Contains(t, batch.Stdout, `{"id":2,"stdout":"4\n","stderr":"","exitCode":0`)

	ada.Must("cp", "in.bin", "s:folder/")
	ada.Must("cp", "s:folder", "back")
	back := filepath.Join(ada.Home, "back", "in.bin")
	if content, _ := os.ReadFile(back); string(content) != raw {
		t.Fatalf("%d bytes came back", len(content))
	}
	if info, _ := os.Stat(back); info.Sys().(*syscall.Stat_t).Uid != daemonAda || info.Mode()&0o100 == 0 {
		t.Errorf("the copy is %+v", info.Sys())
	}
	testbed.Contains(t, ada.Must("sessions"), "s ", "active")
	testbed.Contains(t, ada.Must("images", "list"), "Python 3.")
	testbed.Contains(t, ada.Must("images", "build", "bash"), "bash: ready")
	testbed.Contains(t, ada.Must("audit", "--stats"), `"SESSION_CREATE": 1`)

	follow := ada.Command("audit", "--follow", "--json", "--type", "SESSION_CREATE,SESSION_DESTROY")
	output, _ := follow.StdoutPipe()
	if err := follow.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(output)
	created, _ := lines.ReadString('\n')
	ada.Must("sessions", "remove", "s")
	destroyed, _ := lines.ReadString('\n')
	testbed.Contains(t, created+destroyed, "SESSION_CREATE", "SESSION_DESTROY", `"owner":"uid:64101"`)
	if _ = follow.Process.Signal(syscall.SIGINT); follow.Wait() != nil {
		t.Errorf("following ended with %v", follow.ProcessState)
	}
}

func TestDaemonGivesAUserNoMoreThanTheyHave(t *testing.T) {
	bed := testbed.New(t)
	daemon := bed.Listen()
	ada := daemon.User(daemonAda)
	ada.Must("sessions", "create", "s", "-l", "bash")
	roots := testbed.PublicFolder(t)
	secret := filepath.Join(roots, "secret.sh")
	if err := os.WriteFile(secret, []byte("echo secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	ada.Must("run", "-s", "s", "-c", "echo x > x")
	for args, want := range map[string]string{
		"run " + secret:                          "permission denied",
		"run -l bash -c : --file " + secret:      "permission denied",
		"cp " + secret + " s:":                   "permission denied",
		"cp s:x " + roots:                        "permission denied",
		"images export bash -o " + roots + "/x":  "permission denied",
		"run -l bash -c : --security permissive": "only root can change it",
		"run -l bash -c : --security strict":     "only root can change it",
		"sessions --state-dir " + roots:          "only root can change it",
		"sessions --config " + secret:            "only root's configuration",
		"audit --owner root":                     "only root may",
		"images import -":                        "only root may",
		"cache clear":                            "only root may",
		"token add mine":                         "only root may",
		"serve --listen ./own.sock":              "only root may",
		"setup --share " + roots:                 "only root may",
		"reset --yes":                            "needs root",
	} {
		t.Run(args, func(t *testing.T) { daemonFails(t, ada.Run(nil, strings.Fields(args)...), want) })
	}
	ada.Must("sessions", "--security", "standard")

	greedy := *ada
	greedy.Env = append(slices.Clone(ada.Env), "CTRBOX_LIMITS_MEMORY=8GiB")
	greedy.Serve().Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":"}, "blocked", "CTRBOX_LIMITS_MEMORY")

	stranger := daemon.User(daemonBob)
	stranger.Groups = nil
	daemonFails(t, stranger.Run(nil, "sessions"), "usermod -aG")

	daemonFails(t, bed.Run(nil, "serve", "--listen", daemon.Socket, "--group", "0"), "already listens")
	daemonFails(t, bed.Run(nil, "serve", "--listen", secret, "--group", "0"), "is not a socket")
	daemonFails(t, bed.Run(nil, "serve", "--listen", roots+"/s", "--group", "no-such-group"), "groupadd")

	if err := daemon.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	daemonFails(t, ada.Run(nil, "run", "-l", "bash", "-c", ":"), "no daemon answers", "systemctl enable --now ctrbox")
	early := ada.Serve()
	early.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":"}, "unavailable", "no daemon answers")
	daemon.Start()
	testbed.Contains(t, early.Eval("s", "cat x").Stdout, "x")
}

// daemonKeepsApart checks that other learns and changes nothing of what owner does.
func daemonKeepsApart(t *testing.T, owner, other *testbed.Server) {
	t.Helper()
	session := owner.Create("mine", "python", testbed.WithPackages("a"))
	owner.Eval("mine", "k = 1")
	owner.Run("bash", "true")
	for _, name := range []string{"mine", session.ID} {
		refusal := other.Refused("sandbox_execute", testbed.Args{"session": name, "code": "k"}, "not_found").Text()
		absent := strings.Replace(name, name[:1], map[bool]string{true: "1", false: "0"}[name[0] == '0'], 1)
		if want := other.Try("sandbox_execute", testbed.Args{"session": absent, "code": "k"}).Text(); strings.Replace(refusal, name, absent, 1) != want {
			t.Errorf("another's session gives %q, and none %q", refusal, want)
		}
		other.Refused("sandbox_file_ops", testbed.Args{"session": name, "operation": "list"}, "not_found")
		other.Refused("sandbox_install", testbed.InstallArgs(name, "b"), "not_found")
		for _, action := range []string{"get", "pause", "interrupt", "reset", "extend", "destroy"} {
			other.Refused("sandbox_session", testbed.Args{"action": action, "name": name}, "not_found")
		}
	}
	testbed.Contains(t, other.Do("sandbox_session", testbed.Args{"action": "list"}, nil).Text(), `"data":[]`)
	testbed.Contains(t, other.Do("sandbox_security", testbed.Args{"action": "events"}, nil).Text(), `"events":[]`)
	testbed.Contains(t, other.Do("sandbox_inspect", nil, nil).Text(),
		`"inUse":0`, `"hits":0,"misses":0`, `"totalLayers":0`, `"topPackages":[]`, `"sessions":{"total":0`, `"totalEvents":0`)
	testbed.Contains(t, owner.Do("sandbox_inspect", nil, nil).Text(), `"topPackages":["a"]`, `"sessions":{"total":1`)

	// The name is free, and the quota of one session is each owner's own.
	other.Create("mine", "bash")
	other.Refused("sandbox_session", testbed.Args{"action": "create", "name": "second", "language": "bash"}, "busy", "limits.sessions")
	if got := owner.Eval("mine", "k").Result; got != "1" {
		t.Errorf("the owner's k is %q", got)
	}
}

func TestDaemonKeepsUsersApart(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t, "CTRBOX_LIMITS_SESSIONS=1")
	daemon := bed.Listen()
	ada, bob := daemon.User(daemonAda), daemon.User(daemonBob)
	daemonKeepsApart(t, ada.Serve(), bob.Serve())
	if seen := bob.Must("audit", "--all") + bob.Must("sessions") + bob.Must("cache"); strings.Contains(seen, "64101") || strings.Contains(seen, "python") {
		t.Errorf("another user sees\n%s", seen)
	}
	testbed.Contains(t, ada.Must("cache"), "python")
	for _, root := range []*testbed.Bed{bed, bed.With(t, "CTRBOX_SOCKET="+daemon.Socket)} {
		var all []struct{ Owner string }
		if err := json.Unmarshal([]byte(root.Must("sessions", "--json")), &all); err != nil || len(all) != 2 ||
			all[0].Owner != "uid:64101" || all[1].Owner != "uid:64102" {
			t.Errorf("root sees %+v, %v", all, err)
		}
	}
}

func TestDaemonStopsWhatItsClientsLeave(t *testing.T) {
	ada := testbed.New(t).Listen().User(daemonAda)
	server := ada.Serve()
	endless := ada.Command("run", "-l", "bash", "-c", "sleep 3000", "--timeout", "1h")
	if err := endless.Start(); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the one-shot runs", func() bool { return daemonInUse(server) == 1 })
	_ = endless.Process.Kill()
	_ = endless.Wait()
	testbed.Eventually(t, "the one-shot has stopped", func() bool { return daemonInUse(server) == 0 })

	server.Create("s", "bash")
	call := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "k=1; " + daemonUntil, "timeout": 3_000_000})
	daemonAwaitFile(server, "s", "started")
	_ = call.Cancel()
	testbed.Contains(t, server.Eval("s", "rm started; echo $k").Stdout, "1")

	leaving := ada.Serve()
	leaving.Begin("sandbox_execute", testbed.Args{"session": "s", "code": daemonUntil})
	daemonAwaitFile(server, "s", "started")
	leaving.Kill()
	if !server.Execute(testbed.Args{"session": "s", "wait": 50}).Running {
		t.Error("a session's code stopped with its client")
	}
	daemonLetGo(server, "s")
	testbed.Contains(t, server.Eval("s", "").Stdout, "finished")
}

func TestDaemonDrainsAndRestartsUnderItsRelays(t *testing.T) {
	bed := testbed.New(t)
	daemon := bed.Listen()
	ada := daemon.User(daemonAda)
	server := ada.Serve()
	id := server.Create("s", "bash").ID
	call := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "k=7; " + daemonUntil})
	daemonAwaitFile(server, "s", "started")
	daemon.Send(syscall.SIGTERM)
	testbed.Eventually(t, "the socket is gone", func() bool { _, err := os.Stat(daemon.Socket); return err != nil })
	next := server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "rm go started; echo $k"})
	bed.Must("cp", filepath.Join(testbed.Checkout(), "LICENSE"), id+":go")
	testbed.Contains(t, server.Finish(call).Execution().Stdout, "finished")
	if err := daemon.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	daemon.Start()
	if ran := server.Finish(next).Execution(); ran.Stdout != "7\n" || ran.StateLost {
		t.Errorf("a call during the restart gave %s", ran.Text())
	}

	call = server.Begin("sandbox_execute", testbed.Args{"session": "s", "code": daemonUntil})
	daemonAwaitFile(server, "s", "started")
	_ = daemon.Signal(syscall.SIGKILL)
	testbed.Contains(t, server.Finish(call).Text(), "unavailable: ", "outcome is unknown")
	daemon.Start()
	daemonLetGo(server, "s")
	testbed.Contains(t, server.Eval("s", "").Stdout, "finished")
}

func TestDaemonEndsCallsThatOutlastItsDrain(t *testing.T) {
	daemon := testbed.New(t, "CTRBOX_SERVER_DRAIN=50ms").Listen()
	server := daemon.User(daemonAda).Serve()
	call := server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 3000", "timeout": 3_000_000})
	testbed.Eventually(t, "the one-shot runs", func() bool { return daemonInUse(server) == 1 })
	if err := daemon.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	testbed.Contains(t, server.Finish(call).Text(), "unavailable: the server is stopping")
}

func TestDaemonTellsSystemdWhenItIsReady(t *testing.T) {
	path := filepath.Join(testbed.PublicFolder(t), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	_ = testbed.New(t, "NOTIFY_SOCKET="+path).Listen().Signal(syscall.SIGTERM)
	_ = systemd.SetDeadline(time.Now().Add(testbed.Patience))
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 64)
		if n, _, err := systemd.ReadFrom(message); string(message[:n]) != want {
			t.Fatalf("got %q and %v, want %s", message[:n], err, want)
		}
	}
}

func TestDaemonKnowsAllOfACallersGroups(t *testing.T) {
	const team = 64200
	shared := testbed.PublicFolder(t)
	if err := errors.Join(os.WriteFile(shared+"/plan", []byte("ours"), 0o644), os.Chown(shared, daemonBob, team), os.Chmod(shared, 0o750)); err != nil {
		t.Fatal(err)
	}
	ada := testbed.New(t, "CTRBOX_MOUNTS="+shared).Listen().User(daemonAda)
	read := []string{"run", "-l", "bash", "-c", "cat shared/plan", "--mount", shared + ":shared"}
	daemonFails(t, ada.Run(nil, read...), "blocked")
	for gid := uint32(team - 50); gid <= team; gid++ {
		ada.Groups = append(ada.Groups, gid)
	}
	testbed.Contains(t, ada.Must(read...), "ours")
}
