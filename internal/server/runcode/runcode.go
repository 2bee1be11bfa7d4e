// Package runcode serves SandboxFusion's POST /run_code, as a one-shot.
package runcode

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"net/http"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/web"
)

const (
	defaultSeconds = 10
	// maxOutput is how much of each stream is kept.
	maxOutput = 8 << 20
)

type request struct {
	Language       string             `json:"language"`
	Code           string             `json:"code"`
	Stdin          string             `json:"stdin"`
	CompileTimeout *float64           `json:"compile_timeout"`
	RunTimeout     *float64           `json:"run_timeout"`
	MemoryLimitMB  int64              `json:"memory_limit_MB"`
	Files          map[string]*string `json:"files"`
	FetchFiles     []string           `json:"fetch_files"`
}

type response struct {
	Status        string            `json:"status"`
	Message       string            `json:"message"`
	CompileResult *phase            `json:"compile_result"`
	RunResult     *phase            `json:"run_result"`
	Executor      *string           `json:"executor_pod_name"`
	Files         map[string][]byte `json:"files"`
}

// phase is the result of compiling or of running.
type phase struct {
	Status     string  `json:"status"`
	Seconds    float64 `json:"execution_time"`
	ReturnCode *int    `json:"return_code"`
	Stdout     string  `json:"stdout"`
	Stderr     string  `json:"stderr"`
}

// Route reports whether a path is this API's, and returns the token in it, if any. Some clients can set nothing but the URL.
func Route(r *http.Request) (token string, ok bool) {
	prefix, ok := strings.CutSuffix(r.URL.Path, "/run_code")
	if token, inPath := strings.CutPrefix(prefix, "/t/"); inPath {
		return token, ok
	}
	return r.URL.Query().Get("token"), ok && prefix == ""
}

// Serve answers one request of an owner's.
func Serve(x *web.Exchange, owner string) {
	err := x.Admit(owner, true, func() error {
		if x.R.Method != http.MethodPost {
			return fault.New(fault.InvalidArgument, "this route takes POST, with the code in a JSON body")
		}
		var asked request
		if err := x.ReadJSON(&asked); err != nil {
			return err
		}
		answer, err := run(x, asked)
		if err == nil {
			x.SendJSON(http.StatusOK, answer)
		}
		return err
	})
	if err == nil {
		return
	}
	// Clients repeat a request that gets this status, whatever the HTTP status is.
	x.SendJSON(web.Status(err), response{Status: "SandboxError", Message: web.FaultOf(err).Error(), Files: map[string][]byte{}})
}

func run(x *web.Exchange, asked request) (*response, error) {
	call, err := asked.execution()
	if err != nil {
		return nil, err
	}
	var stdout, stderr keptStart
	call.Streams = &api.Streams{Stdout: &stdout, Stderr: &stderr}
	result, err := web.Do(x, call)
	if err != nil {
		return nil, err
	}
	answer := &response{Status: "Failed", Files: result.Fetched}
	if answer.Files == nil {
		answer.Files = map[string][]byte{}
	}
	if *result.ExitCode == 0 {
		answer.Status = "Success"
	} else {
		answer.Message = strings.Join(result.Notes, " ")
	}
	if stdout.cut || stderr.cut {
		answer.Message = strings.TrimSpace(answer.Message + " Only the first 8 MiB of each stream were kept.")
	}
	last := &phase{Status: "Finished", Seconds: result.Phases.Run.Seconds(), ReturnCode: result.ExitCode}
	last.Stdout, last.Stderr = stdout.text.String(), stderr.text.String()
	if result.TimedOut {
		last.Status, last.ReturnCode = "TimeLimitExceeded", nil
	}
	switch phases := result.Phases; {
	case !phases.Started:
		last.Seconds, answer.CompileResult = phases.Compile.Seconds(), last
	case phases.Compiles:
		answer.CompileResult, answer.RunResult = &phase{Status: "Finished", Seconds: phases.Compile.Seconds(), ReturnCode: new(0)}, last
	default:
		answer.RunResult = last
	}
	return answer, nil
}

func (r request) execution() (api.ExecuteRequest, error) {
	milliseconds := func(seconds *float64) *int64 {
		return new(int64(math.Ceil(min(*cmp.Or(seconds, new(float64(defaultSeconds))), 1e9) * 1000)))
	}
	call := api.ExecuteRequest{
		Language: r.Language, Code: r.Code, Stdin: r.Stdin, Files: map[string]string{}, Fetch: r.FetchFiles,
		Timeout: milliseconds(r.RunTimeout), CompileTimeout: milliseconds(r.CompileTimeout),
	}
	if r.MemoryLimitMB > 0 {
		call.Resources.Memory = api.SizeText(min(r.MemoryLimitMB, 1<<40) << 20)
	}
	for path, encoded := range r.Files {
		if encoded == nil {
			continue
		}
		content, err := base64.StdEncoding.DecodeString(*encoded)
		if err != nil {
			return call, fault.New(fault.InvalidArgument, "the file %.200q is not valid base64 (%v); encode each file's content", path, err)
		}
		call.Files[path] = string(content)
	}
	switch r.Language {
	case "pytest":
		const file = "test_submission.py"
		call.Language, call.Packages, call.Tested, call.Files[file] = "python", []string{"pytest"}, r.Code, r.Code
		call.Code = "import pytest\nraise SystemExit(pytest.main(['-p', 'no:cacheprovider', '" + file + "']))"
	case "go_test":
		call.Language = "go"
		for _, part := range []string{"assert", "require"} {
			if path := "github.com/stretchr/testify/" + part; strings.Contains(r.Code, `"`+path+`"`) {
				call.Packages = append(call.Packages, path)
			}
		}
	case "rust":
		call.Optimize = true // Such callers judge programs by their time too.
	}
	return call, nil
}

// keptStart keeps the start of a stream.
type keptStart struct {
	text bytes.Buffer
	cut  bool
}

func (k *keptStart) Write(p []byte) (int, error) {
	room := maxOutput - k.text.Len()
	k.text.Write(p[:min(len(p), room)])
	k.cut = k.cut || len(p) > room
	return len(p), nil
}
