//go:build e2e

package multi

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestASessionRunsEveryLanguageWithOneRestart(t *testing.T) {
	bed, _ := newBed(t)
	server := bed.Serve()
	server.Create("s", "python", testbed.Args{"env": map[string]string{"MINE": "mine"}})
	run(t, server, "s", step{"python", "x = 0; open('f', 'w').write('file')", "4", false})
	testbed.HasNote(t, eval(server, "s", "bash", "npm -v 2>&1 | tail"), `{"session": "s", "language": "javascript", "code": "// start"}`)
	run(t, server, "s",
		step{"javascript", "// start", "", true},
		step{"javascript", "let x = 1; console.log(require('fs').readFileSync('f', 'utf8'), process.env.MINE)", "file mine\n", false},
		step{"typescript", "let x: number = 2", "", false},
		step{"python", "x = 3", "", false},
		step{"bash", "x=4; node -e ''; go version >/dev/null; cargo -V >/dev/null", "", false},
		step{"go", `fmt.Print(os.Getenv("MINE"))`, "mine", false},
		step{"rust", `print!("rust");`, "rust", false},
	)
	kept := []step{{"javascript", "x", "1", false}, {"typescript", "x", "2", false}, {"", "x", "3", false}, {"bash", "echo $x", "4\n", false}}
	for language, loop := range map[string]string{"javascript": "for (;;);", "python": "while True: pass", "bash": "sleep 100"} {
		if ran := server.Eval("s", loop, testbed.Args{"language": language, "timeout": 500}); !ran.TimedOut || ran.StateLost {
			t.Errorf("%s gave %s", loop, ran.Text())
		}
	}
	server.Eval("s", "await new Promise(() => setInterval(() => {}, 1000))", testbed.Args{"language": "typescript", "wait": 100})
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "x"}, "busy")
	server.Act("interrupt", "s")
	server.Stop()
	server = bed.Serve()
	run(t, server, "s", kept...)

	// An interpreter that ends costs only its own variables.
	if ran := eval(server, "s", "javascript", "process.kill(process.pid, 9)"); !ran.StateLost {
		t.Errorf("got %s", ran.Text())
	}
	run(t, server, "s", kept[1:]...)
	server.Act("resize", "s", testbed.Args{"resources": testbed.Args{"memory": 1024}})
	run(t, server, "s", step{"bash", "echo $NODE_OPTIONS $GOMEMLIMIT", "--max-old-space-size=1024 939524096\n", false})
	described := server.Act("reset", "s")
	run(t, server, "s", step{"typescript", "console.log(typeof x)", "undefined\n", false}, step{"python", "'x' in dir()", "False", false})
	if moves := testbed.LoggedEvents(bed, "SESSION_MOVE"); len(moves) != 1 || !described.Multi || described.Language != "python" {
		t.Errorf("got %+v after %+v", described, moves)
	}
	if idle := testbed.PoolStats(server).ByLanguage["multi"]; idle != 0 {
		t.Errorf("the pool keeps %d sandboxes of the large image", idle)
	}
}

func TestLanguagesThatTheImageHasNeedNoRestart(t *testing.T) {
	bed, _ := testbed.NewWithRegistry(t)
	server := bed.Serve()
	for _, own := range []string{"bash", "typescript", "rust"} {
		server.Create(own, own)
		run(t, server, own, step{"bash", "y=1", "", false}, step{"python", "x = 2", "", false})
		testbed.HasNote(t, eval(server, own, "python", "import a"), `"packages": ["a"], "manager": "pip"`)
		install(server, own, "pip", "a")
		run(t, server, own, step{"python", "import a; x", "2", false}, step{"bash", "echo $y; a", "1\n1.0\n", false})
	}
	run(t, server, "typescript", step{"javascript", "console.log(typeof Bun)", "undefined\n", false})
	server.Act("reset", "bash")
	run(t, server, "bash", step{"python", "'x' in dir()", "False", false})
}

func TestARefusedCallMovesNoSession(t *testing.T) {
	bed, _ := newBed(t, "CTRBOX_SECURITY=strict")
	server := bed.Serve()
	server.Create("s", "python")
	server.Eval("s", "x = 1")
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "language": "javascript", "code": "require('child_process')"}, "blocked", "child_process")
	server.Refused("sandbox_install", testbed.Args{"session": "s", "manager": "npm", "packages": "./path"}, "invalid_argument")
	server.Refused("sandbox_install", testbed.Args{"session": "s", "manager": "npm", "packages": "absent"}, "install_failed")
	server.Eval("s", "import time; time.sleep(100)", testbed.Args{"wait": 100})
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "language": "go", "code": "println()"}, "busy", "running")
	server.Act("interrupt", "s")
	run(t, server, "s", step{"python", "x", "1", false}, step{"rust", `print!("fits");`, "fits", true})
}
