package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/web"
	"ctrbox/internal/state"
	"ctrbox/runtimes"
)

const (
	maxContexts = 16
	// firstKernelPort is that of the default Python context, on the sandbox's loopback. The others follow it.
	firstKernelPort = 49900
)

// codeContext is an interpreter with variables of its own. Python's is a kernel that runs IPython, and any other is one of the session's.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
	Port     int    `json:"port,omitempty"`
}

// defaultContext has its language's name as its id.
func defaultContext(language string) (codeContext, error) {
	r := runtimes.Find(cmp.Or(language, "python"))
	if r == nil || r.Name != r.Language {
		return codeContext{}, unsupported("the language "+language[:min(len(language), 40)],
			"use one of "+strings.Join(runtimes.Names(runtimes.Languages()), ", "))
	}
	return codeContext{ID: r.Language, Language: r.Language, Cwd: home, Port: firstKernelPort}, nil
}

func (c *call) ownContexts() []codeContext { return label[[]codeContext](c.sandbox, contextsLabel) }

func (c *call) findContext(id string) (codeContext, error) {
	for _, own := range c.ownContexts() {
		if own.ID == id {
			return own, nil
		}
	}
	if found, err := defaultContext(id); err == nil && found.ID == id {
		return found, nil
	}
	return codeContext{}, fault.New(fault.NotFound, "the context %.80q was not found; list the contexts", id)
}

func (c *call) serveInterpreter() error {
	rest, isContext := strings.CutPrefix(c.R.URL.Path, "/contexts/")
	id, action, _ := strings.Cut(rest, "/")
	switch route := c.R.Method + " " + c.R.URL.Path; {
	case route == "POST /execute":
		return c.execute()
	case route == "POST /contexts":
		return c.createContext()
	case route == "GET /contexts":
		python, _ := defaultContext("python")
		javascript, _ := defaultContext("javascript")
		c.SendJSON(http.StatusOK, append([]codeContext{python, javascript}, c.ownContexts()...))
	case route == "GET /health":
		c.SendJSON(http.StatusOK, "OK")
	case isContext && (c.R.Method == http.MethodDelete && action == "" || c.R.Method == http.MethodPost && action == "restart"):
		return c.endContext(id, action == "")
	default:
		return unsupported("this route of the code interpreter", "docs/e2b.md lists what it does support")
	}
	return nil
}

// changeContexts stores what change makes of the sandbox's latest list. It starts again if another request has been faster.
func (c *call) changeContexts(change func([]codeContext) ([]codeContext, error)) error {
	for {
		changed, err := change(c.ownContexts())
		if err != nil {
			return err
		}
		terms := &api.Terms{
			Labels: map[string]string{contextsLabel: encode(changed)}, Expected: map[string]string{contextsLabel: c.sandbox.Terms.Labels[contextsLabel]},
		}
		if err := c.act("extend", terms); !fault.Is(err, fault.AlreadyExists) {
			return err
		}
		if err := c.find(c.sandbox.Name); err != nil {
			return err
		}
	}
}

func (c *call) createContext() error {
	var b struct{ Language, Cwd string }
	if err := c.ReadJSON(&b); err != nil {
		return err
	}
	made, err := defaultContext(b.Language)
	if err != nil {
		return err
	}
	made.ID, made.Cwd = state.RandomID(12), absolute(b.Cwd)
	if isFolder, err := c.isFolder(made.Cwd); !isFolder {
		return cmp.Or(err, fault.New(fault.InvalidArgument, "cwd %q is not a folder; name one", b.Cwd))
	}
	err = c.changeContexts(func(all []codeContext) ([]codeContext, error) {
		if len(all) >= maxContexts {
			return nil, fault.New(fault.Busy, "the sandbox has %d contexts, which is the limit; remove one first", maxContexts)
		}
		for made.Port = firstKernelPort + 1; slices.ContainsFunc(all, func(other codeContext) bool { return other.Port == made.Port }); {
			made.Port++
		}
		return append(all, made), nil
	})
	if err == nil {
		c.SendJSON(http.StatusOK, made)
	}
	return err
}

// exits holds, for the languages that keep variables, code that ends the interpreter.
var exits = map[string]string{"javascript": "process.exit()", "typescript": "process.exit()", "bash": "exit 0"}

// endContext ends a context's interpreter. The next code starts another, unless the context is removed too.
func (c *call) endContext(id string, remove bool) error {
	found, err := c.findContext(id)
	if err == nil && found.Language == "python" {
		err = c.endKernel(found)
	} else if code := exits[found.Language]; code != "" {
		_, err = web.Do(c.Exchange, found.request(c.sandbox, code))
	}
	if err == nil && remove {
		err = c.changeContexts(func(all []codeContext) ([]codeContext, error) {
			return slices.DeleteFunc(all, func(other codeContext) bool { return other.ID == id }), nil
		})
	}
	if err == nil {
		c.SendJSON(http.StatusOK, nil)
	}
	return err
}

func (c *call) endKernel(of codeContext) error {
	err := c.onNamed(kernelPrefix+of.ID, killAndWait)
	if fault.Is(err, fault.NotFound) {
		return nil // It has never started.
	}
	return err
}

// request runs code in a context that is one of the session's interpreters.
func (of codeContext) request(sandbox *api.Session, code string) api.ExecuteRequest {
	request := api.ExecuteRequest{Session: sandbox.ID, Language: of.Language, Code: code}
	if of.ID != of.Language {
		request.Context = of.ID
	}
	return request
}
