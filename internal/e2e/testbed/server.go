package testbed

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ctrbox/internal/e2e/mcpclient"
)

// Args are a tool's arguments.
type Args = mcpclient.Args

// Server is a `ctrbox serve` with a client on its pipes. Its methods fail T on a broken protocol.
type Server struct {
	*mcpclient.Client
	T       testing.TB
	Process *os.Process

	logFile string
	wait    func() error
}

// Serve starts a server and initializes MCP. It is stopped when the test ends, and its log shown if the test failed.
func (b *Bed) Serve(args ...string) *Server {
	b.T.Helper()
	return Connect(b.T, b.Command(append([]string{"serve"}, args...)...))
}

// Connect is Serve for any command that speaks MCP on its pipes.
func Connect(t testing.TB, command *exec.Cmd) *Server {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	command.Stderr = log
	client, err := mcpclient.Start(command)
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Client: client, T: t, Process: command.Process, logFile: log.Name()}
	s.wait = sync.OnceValue(func() error {
		select {
		case <-client.Ended():
		case <-time.After(Patience):
			t.Errorf("the server does not exit")
			_ = command.Process.Signal(syscall.SIGQUIT)
		}
		err := command.Wait()
		failOnRace(t, s.Log())
		return err
	})
	t.Cleanup(func() {
		_ = s.Signal(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("the server's log:\n%s", lastBytes([]byte(s.Log())))
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := client.Initialize(ctx); err != nil {
		t.Fatal(err)
	}
	return s
}

// In returns the same server for a subtest.
func (s *Server) In(t testing.TB) *Server {
	other := *s
	other.T = t
	return &other
}

// Log returns what the server has written to its standard error.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logFile)
	return string(log)
}

// Stop ends the server's input, and waits until it has exited cleanly.
func (s *Server) Stop() {
	s.T.Helper()
	_ = s.CloseInput()
	if err := s.wait(); err != nil {
		s.T.Fatalf("the server exited with %v", err)
	}
}

// Signal sends a signal, and returns how the server exited.
func (s *Server) Signal(signal syscall.Signal) error {
	_ = s.Process.Signal(signal)
	return s.wait()
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() { _ = s.Signal(syscall.SIGKILL) }

// Finish waits for the result of a call that Begin has sent.
func (s *Server) Finish(call *mcpclient.Pending) mcpclient.Reply {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	reply, err := call.Reply(ctx)
	if err != nil {
		s.T.Fatalf("no result: %v", err)
	}
	if reply.Bytes > 900_000 {
		s.T.Errorf("a reply has %d bytes", reply.Bytes)
	}
	return reply
}

// Try calls a tool, which may refuse. As a client would, it repeats a call while its install or build is still running.
func (s *Server) Try(tool string, args Args) mcpclient.Reply {
	s.T.Helper()
	for {
		if reply := s.Finish(s.Begin(tool, args)); !reply.IsError || !strings.HasPrefix(reply.Text(), "busy: still ") {
			return reply
		}
	}
}

// Do calls a tool that must not refuse, and decodes its result into result, unless that is nil.
func (s *Server) Do(tool string, args Args, result any) mcpclient.Reply {
	s.T.Helper()
	reply := s.Try(tool, args)
	if reply.IsError {
		s.T.Fatalf("%s %.300v: %s", tool, args, reply.Text())
	}
	if result != nil {
		if err := json.Unmarshal(reply.Structured, result); err != nil {
			s.T.Fatalf("%s: %v in %s", tool, err, reply.Structured)
		}
	}
	return reply
}

// Refused calls a tool that must refuse with the given code, with a message that contains each phrase.
func (s *Server) Refused(tool string, args Args, code string, phrases ...string) mcpclient.Reply {
	s.T.Helper()
	reply := s.Try(tool, args)
	if !reply.IsError || !strings.HasPrefix(reply.Text(), code+": ") {
		s.T.Fatalf("%s %.300v: want the refusal %s, got %.500s", tool, args, code, reply.Text())
	}
	Contains(s.T, reply.Text(), phrases...)
	return reply
}

// Execute calls sandbox_execute, which must not refuse. A timeout counts as a result.
func (s *Server) Execute(args Args) mcpclient.Execution {
	s.T.Helper()
	ran := s.Try("sandbox_execute", args).Execution()
	if ran.IsError && !ran.TimedOut {
		s.T.Fatalf("sandbox_execute %.300v: %s", args, ran.Text())
	}
	return ran
}

// Run runs a one-shot, with any further arguments.
func (s *Server) Run(language, code string, more ...Args) mcpclient.Execution {
	s.T.Helper()
	return s.Execute(merge(Args{"language": language, "code": code}, more))
}

// Eval runs code in a session, with any further arguments.
func (s *Server) Eval(session, code string, more ...Args) mcpclient.Execution {
	s.T.Helper()
	return s.Execute(merge(Args{"session": session, "code": code}, more))
}

// Session describes a session.
type Session struct {
	ID, Name, Language, State        string
	CreatedAt, LastUsedAt, ExpiresAt time.Time
	Network                          []string
	Mounts                           []struct {
		Source, Target, Absent string
		Writable               bool
	}
	Checkpoints []struct{ Name string }
	ML, Multi   bool
	Packages    []string
	Resources   Resources
}

// Resources are a session's limits, or a caller's ceilings.
type Resources struct {
	Memory string
	CPUs   float64
	Pids   int64
	Disk   string
}

// Act runs an action of sandbox_session, which must succeed, and returns the session in its result.
func (s *Server) Act(action, name string, more ...Args) Session {
	s.T.Helper()
	var result struct{ Data Session }
	s.Do("sandbox_session", merge(Args{"action": action, "name": name}, more), &result)
	return result.Data
}

// Create creates a session.
func (s *Server) Create(name, language string, more ...Args) Session {
	s.T.Helper()
	return s.Act("create", name, append(more, Args{"language": language})...)
}

func merge(args Args, more []Args) Args {
	for _, extra := range more {
		maps.Copy(args, extra)
	}
	return args
}

// Contains fails the test for each phrase that text lacks.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from %.2000q", phrase, text)
		}
	}
}

// PoolCounts is what sandbox_inspect says of the pool.
type PoolCounts struct {
	Total, Available, InUse, Healthy, Unhealthy, Hits, Misses int
	ByLanguage                                                map[string]int
}

// PoolStats asks the server about its pool.
func PoolStats(server *Server) PoolCounts {
	var result struct{ Pool PoolCounts }
	server.Do("sandbox_inspect", Args{"target": "pool"}, &result)
	return result.Pool
}
