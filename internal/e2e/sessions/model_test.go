//go:build e2e

package sessions

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ctrbox/internal/e2e/testbed"
)

// modelSession is all that a session should be.
type modelSession struct {
	paused  bool
	counter int
	files   map[string]string
}

// modelRun does random operations on a server and on a map, and compares their answers.
type modelRun struct {
	server   *testbed.Server
	sessions map[string]*modelSession
}

func TestSessionsAgreeWithAModel(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "20240229", "rapid.checks": "6", "rapid.steps": "50", "rapid.nofailfile": "true"} {
		if setting := flag.Lookup(name); setting.Value.String() == setting.DefValue {
			_ = flag.Set(name, value)
		}
	}
	bed := testbed.New(t)
	run := &modelRun{server: bed.Serve(), sessions: map[string]*modelSession{}}
	rapid.Check(t, func(t *rapid.T) {
		for name := range run.sessions {
			run.server.Act("destroy", name)
		}
		clear(run.sessions)
		t.Repeat(map[string]func(*rapid.T){
			"create": run.create, "create too": run.create, "act": run.act, "count": run.count,
			"write": run.write, "read": run.read, "delete": run.delete, "list": run.list,
			"restart": func(*rapid.T) { run.server.Kill(); run.server = bed.Serve() },
			"":        run.compareStates,
		})
	})
}

func (r *modelRun) draw(t *rapid.T) (string, *modelSession) {
	name := rapid.SampledFrom([]string{"a", "b é"}).Draw(t, "session")
	return name, r.sessions[name]
}

func drawModelPath(t *rapid.T) string {
	return rapid.SampledFrom([]string{"x", "y z", "ü.txt"}).Draw(t, "path")
}

// call expects the refusal that the session's state calls for, or else otherwise, and returns the text of a success.
func (r *modelRun) call(t *rapid.T, tool string, args testbed.Args, s *modelSession, otherwise string) (string, bool) {
	want := otherwise
	if s == nil {
		want = "not_found"
	} else if s.paused {
		want = "paused"
	}
	reply := r.server.Try(tool, args)
	if reply.IsError != (want != "") || reply.IsError && !strings.HasPrefix(reply.Text(), want+": ") {
		t.Fatalf("%v: want %q, got %s", args, want, reply.Text())
	}
	return reply.Text(), want == ""
}

func (r *modelRun) create(t *rapid.T) {
	name, s := r.draw(t)
	taken := map[bool]string{true: "already_exists"}[s != nil]
	if _, ok := r.call(t, "sandbox_session", testbed.Args{"action": "create", "name": name, "language": "bash"}, &modelSession{}, taken); ok {
		r.sessions[name] = &modelSession{files: map[string]string{}}
	}
}

func (r *modelRun) act(t *rapid.T) {
	name, s := r.draw(t)
	action := rapid.SampledFrom([]string{"resume", "pause", "reset", "extend", "interrupt", "destroy"}).Draw(t, "action")
	seen := s
	if s != nil && action != "reset" && action != "interrupt" {
		seen = &modelSession{}
	}
	if _, ok := r.call(t, "sandbox_session", testbed.Args{"action": action, "name": name}, seen, ""); !ok {
		return
	}
	switch action {
	case "pause", "resume":
		s.paused = action == "pause"
	case "reset":
		s.counter = 0
	case "destroy":
		delete(r.sessions, name)
	}
}

func (r *modelRun) count(t *rapid.T) {
	name, s := r.draw(t)
	path := drawModelPath(t)
	if text, ok := r.call(t, "sandbox_execute", testbed.Args{"session": name, "code": "printf $((++n)) | tee -a '" + path + "'; n=$((n + 1))"}, s, ""); ok {
		s.counter++
		s.files[path] += fmt.Sprint(s.counter)
		if !strings.HasPrefix(text, fmt.Sprintf(`{"stdout":"%d","stderr":"","exitCode":0`, s.counter)) || strings.Contains(text, "stateLost") {
			t.Fatalf("want %d, got %s", s.counter, text)
		}
	}
}

func (r *modelRun) write(t *rapid.T) {
	name, s := r.draw(t)
	path, content, appends := drawModelPath(t), rapid.String().Draw(t, "content"), rapid.Bool().Draw(t, "append")
	if _, ok := r.call(t, "sandbox_file_ops", testbed.FileOp(name, "write", path, "content", content, "append", appends), s, ""); ok {
		if appends {
			content = s.files[path] + content
		}
		s.files[path] = content
	}
}

func (s *modelSession) missing(path string) string {
	if s != nil {
		if _, exists := s.files[path]; exists {
			return ""
		}
	}
	return "not_found"
}

func (r *modelRun) read(t *rapid.T) {
	name, s := r.draw(t)
	path := drawModelPath(t)
	if _, ok := r.call(t, "sandbox_file_ops", testbed.FileOp(name, "read", path), s, s.missing(path)); ok {
		if got := testbed.ReadText(r.server, name, path, "limit", rapid.IntRange(1, 50).Draw(t, "page")); got != s.files[path] {
			t.Fatalf("want %q, got %q", s.files[path], got)
		}
	}
}

func (r *modelRun) delete(t *rapid.T) {
	name, s := r.draw(t)
	path := drawModelPath(t)
	if _, ok := r.call(t, "sandbox_file_ops", testbed.FileOp(name, "delete", path), s, s.missing(path)); ok {
		delete(s.files, path)
	}
}

func (r *modelRun) list(t *rapid.T) {
	name, s := r.draw(t)
	if _, ok := r.call(t, "sandbox_file_ops", testbed.FileOp(name, "list", ""), s, ""); !ok {
		return
	}
	var folder folderPage
	r.server.Do("sandbox_file_ops", testbed.FileOp(name, "list", "."), &folder)
	var names []string
	for _, entry := range folder.Data {
		if names = append(names, entry.Name); entry.Size != len(s.files[entry.Name]) {
			t.Fatalf("%+v, but the content is %q", entry, s.files[entry.Name])
		}
	}
	if !slices.Equal(names, slices.Sorted(maps.Keys(s.files))) {
		t.Fatalf("want %v, got %v", s.files, names)
	}
}

func (r *modelRun) compareStates(t *rapid.T) {
	var listed struct{ Data []testbed.Session }
	r.server.Do("sandbox_session", testbed.Args{"action": "list"}, &listed)
	for _, got := range listed.Data {
		if s := r.sessions[got.Name]; s == nil || got.State != map[bool]string{true: "paused", false: "active"}[s.paused] {
			t.Fatalf("want %+v, got %+v", s, got)
		}
	}
	if len(listed.Data) != len(r.sessions) {
		t.Fatalf("want %v, got %+v", r.sessions, listed.Data)
	}
}
