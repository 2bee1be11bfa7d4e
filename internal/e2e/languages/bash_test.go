//go:build e2e

package languages

import (
	"slices"
	"testing"
)

const bashWithPayload = "tail -n 1 \"$0\"\nexit\n(data\n"

func TestBashOneShot(t *testing.T) {
	checkOneShotTurns(t, "bash", map[string]driverTurn{
		"exact bytes":      {code: `printf 'one\n\n\ntwo\r\nend'`, stdout: "one\n\n\ntwo\r\nend"},
		"invalid UTF-8":    {code: `printf 'x\376y'`, stdout: "x\uFFFDy", note: "UTF-8"},
		"a background job": {code: "sleep 300 & echo started", stdout: "started\n"},
		"real bash":        {code: `a=(x y); [[ ${a[1]} == y* ]] && echo ${#a[@]}`, stdout: "2\n"},
		"a user":           {code: "whoami && touch ~/x", stdout: "sandbox\n"},
		"input":            {code: "read w; echo ${#w}", stdin: "żółw\n", stdout: "4\n"},
		"a script, not a sourced file": {
			code:   `[[ ${BASH_SOURCE[0]} == "$0" ]] && ! (return 0 2>/dev/null) && echo main $# $LINENO $PWD`,
			stdout: "main 0 1 /workspace\n",
		},
		"nothing of the driver's": {code: "declare -F; ls -A; echo ${!__ctrbox*} ${BASH_ENV-}; echo /proc/self/fd/[45]", stdout: "\n/proc/self/fd/[45]\n"},
		"descriptors 3 and 4":     {code: "exec 3>a 4>&1; echo x >&3; cat a >&4", stdout: "x\n"},
		"an exit trap":            {code: "trap 'echo bye' EXIT; exit 4", stdout: "bye\n", exit: 4},
		"line numbers":            {code: "\ndot", exit: 127, stderr: "main.sh: line 2: dot: command not found", note: "graphviz"},
		"a syntax error":          {code: "echo ran\nif true; then", stdout: "ran\n", exit: 2, compileFailed: true, stderr: "syntax error", note: "have run"},
		"a payload after exit":    {code: bashWithPayload, stdout: "(data\n"},
		"files beside the script": {
			code: `cd "$(dirname "${BASH_SOURCE[0]}")" && cat main.sh; exit 2`, files: map[string]string{"main.sh": "mine"}, stdout: "mine", exit: 2,
		},
		"a crash before a payload": {code: "kill -SEGV $$\n(", exit: 139, note: "SIGSEGV"},
		"sudo":                     {code: "sudo true", exit: 127, stderr: "not found", note: "no root"},
		"one in a substitution":    {code: "echo ran\necho $(if)", stdout: "ran\n", exit: 2, compileFailed: true, stderr: "line 2: syntax error"},
		"extglob":                  {code: "shopt -s extglob\ntouch a b\necho $(echo !(a))", stdout: "b\n"},
		"pip":                      {code: "pip install -q tabulate", exit: 1, stderr: "No matching distribution", note: `"packages": ["tabulate"]`},
		"apt":                      {code: "apt-get install -y sl >/dev/null", exit: 100, stderr: "E: ", note: `"packages": ["sl"], "manager": "apt"`},
	})
}

func TestBashSession(t *testing.T) {
	interrupted := func(code string) driverTurn { return driverTurn{code: code, timeout: 500, exit: 124} }
	checkSessionTurns(t, "bash", map[string][]driverTurn{
		"an interrupt keeps the state": {
			{code: "k=41; spin() { while :; do :; done; echo no; }; seven() { (exit 7); return; }"},
			interrupted("while :; do :; done; echo no"),
			interrupted("for i in 1 2; do spin; echo no; done\necho no"),
			interrupted("set -e; sleep 60; echo no"),
			{code: "seven; echo $? $((k + 1))", stdout: "7 42\n"},
		},
		"an interrupt ends the call's processes": {
			interrupted("(sleep 1; touch late) & wait"),
			{code: "sleep 1; test ! -e late"},
		},
		// Each repeat is one more draw of the race between the interrupt and the job's death.
		"an interrupt announces no killed job": slices.Repeat([]driverTurn{
			{code: "(sleep 60; touch late) & wait", timeout: 100, exit: 124},
			{code: "sleep 60 & while :; do :; done", timeout: 100, exit: 124},
		}, 10),
		"exits": {
			{code: "exit 3", exit: 3, stateLost: true},
			{code: "set -e; false; echo no", exit: 1, stateLost: true},
			{code: "echo once; set -u; echo $unset", exit: 1, stdout: "once\n", stderr: "unbound", stateLost: true},
			{code: "echo ok", stdout: "ok\n"},
		},
		"a payload after exit": {{code: bashWithPayload, stdout: "(data\n", stateLost: true}},
		"the script's folder":  {{code: `cd "${0%/*}"`, note: "relative paths"}},
		"unfinished source": {
			{code: "k=1; cat <<E\nx\nE", stdout: "x\n"},
			{code: "cat <<E\ny", stdout: "y\n", stderr: "here-document"},
			{code: "echo 'open", exit: 2, compileFailed: true, stderr: "unexpected EOF"},
			{code: "echo $(if)", exit: 2, compileFailed: true, stderr: "syntax error"},
			{code: "echo fine $k", stdout: "fine 1\n"},
		},
		"the working directory": {
			{code: "mkdir t; cd t"},
			{code: "pwd; rmdir ../t", stdout: "/workspace/t\n"},
			{code: "touch ok; echo $PWD/*", stdout: "/workspace/ok\n", note: "deleted"},
		},
		"declarations and descriptors stay": {
			{code: "declare -A m=([a]=1); f() { echo f; }; exec 3>log"},
			{code: "echo ${m[a]} >&3; f; cat log", stdout: "f\n1\n"},
		},
		"the user's settings leave the driver alone": {
			{code: "set -euo pipefail; IFS=,; k=1; [[ $k == 2 ]] && echo no", exit: 1},
			{code: "shopt -s expand_aliases; alias printf=no trap=no hi='echo hi'; cd() { :; }; mapfile() { :; }; trap '' INT"},
			{code: "hi; continue 2", stdout: "hi\n"},
			interrupted("while :; do :; done"),
			{code: "set -x; exec 5>&1 >file </dev/null", stderr: "exec"},
			{code: "cat; exec >&5; echo $k $(<file)", stdin: "in", stdout: "1 in\n"},
		},
		"a call's variables": {
			{code: "own=kept"},
			{code: "printenv M own", env: map[string]string{"M": "a 'b'", "own": "new"}, stdout: "a 'b'\nnew\n"},
			{code: "echo ${M-unset} $own; printenv own", stdout: "unset kept\n", exit: 1},
		},
		"a server in the background": {
			{code: "echo page >f; python3 -m http.server 8000 >/dev/null 2>&1 &"},
			{code: "until curl -s localhost:8000/f; do sleep .05; done", stdout: "page\n"},
		},
	})
}
