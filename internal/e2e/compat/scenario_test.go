//go:build e2e

package compat

import (
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// This file says what a release stores when it writes its fixtures, and what it is then asked. Only a run with -release uses it.
// When ctrbox comes to store something new, add it to both.

// century is a ttl, in seconds.
const century = 36500 * 24 * 60 * 60

// tokens are the secrets of an installation's tokens.
type tokens struct{ user, monitor, revoked string }

func writeInstallation(t *testing.T, r release) {
	released := func(settings ...string) *installation {
		bed := testbed.New(t, settings...)
		bed.Program = releaseBinary()
		return newInstallation(t, bed, bed.Address)
	}
	registry := testbed.NewRegistry()
	defer registry.Close()
	for _, name := range []string{"a", "b"} {
		registry.AddPython(testbed.Release{Name: name, Version: "1.0"})
	}
	registry.AddNpm(testbed.Release{Name: "a", Version: "1.0.0"})
	registry.AddGo(testbed.Release{Name: "example.com/a", Version: "v1.0.0"})
	original := released(append(registry.Env(), "CTRBOX_LIMITS_WORKSPACE=16MiB", "CTRBOX_AUDIT_FILE_SIZE=8KiB")...)
	secrets := original.use()
	original.save(r)

	restored, exchanges := released(), questions(secrets)
	restored.restore(r)
	for i, answer := range restored.ask(exchanges) {
		exchanges[i].Answer = withoutKeys(answer, "duration", "lastHourEvents", "notes", "message")
		if result, ok := answer.(map[string]any); exchanges[i].Tool == "sandbox_execute" && (!ok || result["exitCode"] != 0.0 || result["stderr"] != "") {
			t.Fatalf("the release cannot use its own fixtures: %v gives %v", exchanges[i].Args, answer)
		}
		if exchanges[i].Tool != "" { // A call is a use, which renews its session.
			withoutKeys(answer, "lastUsedAt", "expiresAt")
		}
	}
	r.writeJSON(t, exchangesFixture, exchanges)
}

// withoutKeys removes from decoded JSON what differs from one run to the next.
func withoutKeys(value any, keys ...string) any {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			withoutKeys(item, keys...)
		}
	case map[string]any:
		for key, item := range value {
			if withoutKeys(item, keys...); slices.Contains(keys, key) {
				delete(value, key)
			}
		}
	}
	return value
}

// use makes the installation store one of everything, and leaves it as a reboot would.
func (in *installation) use() tokens {
	t := in.t
	secrets := tokens{testbed.AddToken(in.Bed, "ci"), testbed.AddToken(in.Bed, "watcher", "--monitor"), testbed.AddToken(in.Bed, "former")}
	in.Must("token", "revoke", "former")
	server := in.Serve()
	create := func(server *testbed.Server, name, language, script string, more ...testbed.Args) {
		server.Create(name, language, append(more, testbed.Args{"ttl": century})...)
		testbed.WantShown(t, server.Eval(name, script, testbed.Args{"language": "bash"}), "")
	}
	create(server, "notes é", "python", `echo first > version; mkdir -p deep/empty; printf '\0\377' > deep/binary
		printf '#!/bin/sh\necho ran\n' > tool; chmod 750 tool; ln -s version link; echo remembered > ~/.history`,
		testbed.WithPackages("a==1.0"), testbed.Args{"env": map[string]string{"MODE": "kept"}})
	server.Act("checkpoint", "notes é", testbed.WithCheckpoint("first"))
	server.Install("notes é", "b")
	server.Do("sandbox_file_ops", testbed.Args{"session": "notes é", "operation": "write", "path": "version", "content": "second\n"}, nil)
	create(server, "web", "javascript", "echo web > version", testbed.WithPackages("a"))
	create(server, "typed", "typescript", "echo typed > version", testbed.WithPackages("a"))
	// With a go.mod, the go command builds the code. The layer's compiled archives fit only the toolchain and the CPU of the release's host.
	create(server, "compiled", "go", "echo compiled > version; echo module example > go.mod", testbed.WithPackages("example.com/a@v1.0.0"))
	mount := func(writable bool) testbed.Args {
		return testbed.Args{"mounts": []testbed.Args{{"source": in.names[sharedPlaceholder], "target": "shared", "writable": writable}}}
	}
	create(server, "reaching", "bash", "echo reaching > version", mount(true), testbed.WithHosts("api.example"))
	// The image has the first already. The second is small, and fits any CPU.
	for _, name := range []string{"tzdata", "distro-info-data"} {
		server.Do("sandbox_install", testbed.InstallArgs("reaching", name), nil)
	}
	server.Refused("sandbox_file_ops", testbed.Args{"session": "web", "operation": "read", "path": "../outside"}, "blocked")

	daemon := in.Listen("--listen", "http://127.0.0.1:0")
	create(daemon.OverHTTP(http.DefaultClient, secrets.user), "remote", "bash", "echo remote > version")
	relay := in.relay(daemon)
	create(relay, "a user's", "bash", "echo user > version", mount(false))
	relay.Stop()
	check(t, daemon.Signal(syscall.SIGTERM))
	testbed.RebootSessions(t, in.Bed, server).Stop()
	// The folder of a dead sandbox can still hold a disk's mount, and only the last unmount writes all to the image.
	for _, point := range slices.Backward(in.Census()["mounts"]) {
		_ = syscall.Unmount(filepath.Join(in.StateDir, point), syscall.MNT_DETACH) // One may have gone with another.
	}
	testbed.Eventually(t, "no disk is in use", func() bool { return len(in.Census()["loops"]) == 0 })
	return secrets
}

func questions(secrets tokens) []exchange {
	const survey = `cat version; find . -mindepth 1 -printf '%p %y %m %u %s %l\n' | sort`
	run := func(language, session, code string) exchange {
		return exchange{Tool: "sandbox_execute", Args: testbed.Args{"session": session, "code": code}, Language: language}
	}
	shell := func(language, session, code string) exchange {
		e := run(language, session, code)
		e.Args["language"] = "bash"
		return e
	}
	act := func(language string, args testbed.Args) exchange {
		return exchange{Tool: "sandbox_session", Args: args, Language: language}
	}
	remote, local := shell("bash", "remote", survey), shell("bash", "a user's", "cat version shared/host.txt; ! test -w shared")
	remote.Token, local.AsUser = secrets.user, true
	all := []exchange{
		{Command: []string{"audit", "--all", "--json", "--count", "1000"}},
		{Command: []string{"audit", "--violations", "--json"}},
		{Command: []string{"audit", "--stats"}},
		{Command: []string{"sessions", "list", "--json"}},
		{Command: []string{"cache", "list", "--json"}},
		{Command: []string{"token", "list", "--json"}},

		run("python", "notes é", "import a, b, os\nprint(a.__version__, b.__version__, os.environ['MODE'])"),
		shell("python", "notes é", survey+"; ./tool; od -An -tx1 deep/binary; cat ~/.history; a; echo third > version"),
		act("python", testbed.Args{"action": "restore", "name": "notes é", "checkpoint": "first"}),
		run("python", "notes é", "import a, importlib.util\nprint(a.__version__, importlib.util.find_spec('b'), open('version').read())"),
		run("javascript", "web", `console.log(require("a").version, require("fs").readFileSync("version", "utf8"))`),
		run("typescript", "typed", `import { version } from "a"; console.log(version as string, await Bun.file("version").text())`),
		run("go", "compiled", "import mock \"example.com/a\"\ntext, _ := os.ReadFile(\"version\")\nfmt.Println(mock.Version, string(text))"),
		shell("bash", "reaching", `cat version shared/host.txt; touch shared/new; grep -c Bookworm /usr/share/distro-info/debian.csv`),
		act("bash", testbed.Args{"action": "get", "name": "reaching"}),
		remote,
		local,
		act("", testbed.Args{"action": "get", "name": "remote"}),
	}
	for _, route := range []string{"GET /healthz", "GET /health", "GET /metrics", "POST /mcp", "POST /mcp/"} {
		for _, token := range []string{"", secrets.user, secrets.monitor, secrets.revoked} {
			all = append(all, exchange{Route: route, Token: token})
		}
	}
	return all
}
