//go:build e2e

package compat

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// exchangesFixture has the questions that a release was asked about its own restored installation, in order, with its answers.
const exchangesFixture = "exchanges.json"

// exchange is a command, a tool call or an HTTP request.
type exchange struct {
	Command []string     `json:"command,omitempty"`
	Tool    string       `json:"tool,omitempty"`
	Args    testbed.Args `json:"args,omitempty"`
	// Route is a method and a path.
	Route string `json:"route,omitempty"`
	// Token is the secret for a route, or for a tool that is called over HTTP. It opens nothing but a restored fixture.
	Token string `json:"token,omitempty"`
	// AsUser calls the tool as an ordinary user of the daemon, and not as root.
	AsUser bool `json:"asUser,omitempty"`
	// Language is the image that the exchange needs, if any.
	Language string `json:"language,omitempty"`
	Answer   any    `json:"answer"`
}

func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	if r, asked := newRelease(t); asked {
		writeInstallation(t, r)
	}
	t.Parallel()
	forEachRelease(t, func(t *testing.T, r release) {
		var exchanges []exchange
		r.readJSON(t, exchangesFixture, &exchanges)
		t.Run("system containerd", func(t *testing.T) {
			bed := testbed.New(t)
			replay(newInstallation(t, bed, bed.Address), r, exchanges)
			// A release's disk grows too.
			bed.Must("sessions", "resize", "typed", "--disk", "2GiB")
			if got := bed.Must("run", "-s", "typed", "-l", "bash", "-c", "fallocate -l 1800M big && cat version"); got != "typed\n" {
				t.Errorf("the grown disk holds %q", got)
			}
		})
		// Copying images is slow, so this containerd gets only one.
		t.Run("private containerd", func(t *testing.T) {
			inBash := slices.DeleteFunc(exchanges, func(e exchange) bool { return e.Language != "" && e.Language != "bash" })
			replay(newInstallation(t, testbed.Private(t, []string{"bash"}), "private"), r, inBash)
		})
	})
}

func replay(in *installation, r release, exchanges []exchange) {
	in.restore(r)
	for i, answer := range in.ask(exchanges) {
		e := exchanges[i]
		for _, difference := range differences("answer", e.Answer, answer) {
			in.t.Errorf("%s%s%s %v: %s", strings.Join(e.Command, " "), e.Route, e.Tool, e.Args, difference)
		}
	}
}

// ask returns the answers as decoded JSON, with placeholders for this host's names.
func (in *installation) ask(exchanges []exchange) (answers []any) {
	// The servers start with the first call, so that the commands before it see the installation untouched.
	var daemon *testbed.Daemon
	var stdio *testbed.Server
	for _, e := range exchanges {
		if e.Command == nil && daemon == nil {
			daemon, stdio = in.Listen("--listen", "http://127.0.0.1:0"), in.Serve()
		}
		var answer any
		switch {
		case e.Command != nil:
			answer = in.decodeAll(in.Must(e.Command...))
		case e.Route != "":
			answer = in.request(strings.TrimSuffix(daemon.URL, "/mcp"), e)
		case e.Token != "":
			answer = call(daemon.OverHTTP(http.DefaultClient, e.Token), e)
		case e.AsUser:
			answer = call(in.relay(daemon), e)
		default:
			answer = call(stdio, e)
		}
		encoded, err := json.Marshal(answer)
		check(in.t, err)
		answers = append(answers, in.decodeAll(string(in.blank(encoded)))[0])
	}
	stdio.Stop()
	check(in.t, daemon.Signal(syscall.SIGTERM))
	return answers
}

// relay starts the `ctrbox serve` of an ordinary user, from the same build as the daemon.
func (in *installation) relay(daemon *testbed.Daemon) *testbed.Server {
	if in.Program != "" {
		in.tool("install", in.Program, filepath.Dir(daemon.Socket))
	}
	return daemon.User(userID).Serve()
}

func (in *installation) decodeAll(text string) (values []any) {
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value any
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values
		}
		check(in.t, err)
		values = append(values, value)
	}
}

// call gives a tool's result or, of a refusal, only the code: the wording is no promise.
func call(server *testbed.Server, e exchange) any {
	reply := server.Try(e.Tool, e.Args)
	if reply.IsError {
		server.T.Log(reply.Text())
		code, _, _ := strings.Cut(reply.Text(), ":")
		return "refused: " + code
	}
	return reply.Structured
}

var metricType = regexp.MustCompile(`(?m)^# TYPE (\S+) (\S+)$`)

// request gives a route's status, and the name and type of each metric in its body.
func (in *installation) request(site string, e exchange) any {
	method, path, _ := strings.Cut(e.Route, " ")
	request, err := http.NewRequestWithContext(in.t.Context(), method, site+path, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	check(in.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	response, err := http.DefaultClient.Do(request)
	check(in.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(in.t, err)
	answer := map[string]any{"status": response.StatusCode}
	for _, metric := range metricType.FindAllStringSubmatch(string(body), -1) {
		answer[metric[1]] = metric[2]
	}
	return answer
}
