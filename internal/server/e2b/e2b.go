// Package e2b serves E2B's APIs, so that its official SDKs work unchanged.
//
// A sandbox is a session whose name is the sandbox's id, and whose labels hold what E2B knows beyond that. There are two kinds of request.
// Those to the REST API carry a token as the key. Those to one sandbox name it in a header or in the Host,
// and carry a secret that is derived from the token and the id. The port that they name says what they are for.
package e2b

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/token"
	"ctrbox/internal/server/web"
)

const (
	// The ports under which the SDKs look for commands and files, and for the code interpreter.
	commandPort     = 49983
	interpreterPort = 49999
	// reportedVersion is that of E2B's own daemon in a sandbox. The SDKs choose their features by it.
	reportedVersion = "0.6.4"

	keyHeader     = "X-Api-Key"
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2b-Traffic-Access-Token"
	idHeader      = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
)

var (
	errUnauthorized = fault.New(fault.Blocked, "the key or the sandbox's access token is missing or wrong; make a key with `ctrbox token add NAME --e2b`")
	// The SDKs know a sandbox that has ended by these words.
	errNoSandbox = fault.New(fault.NotFound, "the sandbox was not found")

	sandboxHost = regexp.MustCompile(`^(\d{1,5})-(e2b[0-9a-f]+)\.(.+)$`)
	restPath    = regexp.MustCompile(`^(/v\d)?/(sandboxes|snapshots|templates|volumes|secrets)(/|$)`)
)

// API is safe for concurrent use.
type API struct {
	tokens *token.Store
	// searching is held while a signature is tried against every sandbox, which anybody can ask for.
	searching sync.Mutex
}

// New returns the API for the holders of tokens.
func New(tokens *token.Store) *API { return &API{tokens: tokens} }

// ServerHost returns a request's Host without the name of a sandbox's port before it.
func ServerHost(host string) string {
	if parts := sandboxHost.FindStringSubmatch(host); parts != nil {
		return parts[3]
	}
	return host
}

// Claims reports whether a request is for this API.
func Claims(r *http.Request) bool {
	return r.Header.Get(idHeader) != "" || sandboxHost.MatchString(r.Host) || r.URL.Path == "/files" || restPath.MatchString(r.URL.Path)
}

// call is one request by an owner.
type call struct {
	*web.Exchange
	api *API
	// holder is the token's name. sandbox is set once it has been found.
	holder  string
	sandbox *api.Session
}

// Serve answers a request that it Claims. It reports whether that had a valid key or secret.
func (a *API) Serve(x *web.Exchange) (authorized bool) {
	c := &call{Exchange: x, api: a}
	id, port := x.R.Header.Get(idHeader), x.R.Header.Get(portHeader)
	if parts := sandboxHost.FindStringSubmatch(x.R.Host); parts != nil {
		port, id = parts[1], parts[2]
	}
	var err error
	if id == "" && x.R.URL.Path != "/files" {
		err = c.serveREST()
	} else {
		err = c.serveSandbox(id, port)
	}
	if err != nil {
		c.refuse(err)
	}
	return c.holder != ""
}

// statusError is a refusal whose status the SDKs expect to be another than the usual.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return e.message }

func describe(err error) (status int, message string) {
	if own, ok := errors.AsType[statusError](err); ok {
		return own.status, own.message
	}
	status = web.Status(err)
	if errors.Is(err, errUnauthorized) {
		status = http.StatusUnauthorized
	}
	return status, web.FaultOf(err).Message
}

type errorBody struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (c *call) refuse(err error) {
	status, message := describe(err)
	c.SendJSON(status, errorBody{status, message})
}

func unsupported(what, remedy string) error {
	return fault.New(fault.InvalidArgument, "ctrbox does not support %s; %s", what, remedy)
}

// secret is what opens one sandbox. It begins with the token's name, since a request to a sandbox has no key.
func (a *API) secret(holder, id string) string {
	derived, _ := a.tokens.Derive(holder, "e2b sandbox "+id)
	if derived == "" {
		return ""
	}
	return holder + "." + derived
}

func equal(given, wanted string) bool {
	return wanted != "" && subtle.ConstantTimeCompare([]byte(given), []byte(wanted)) == 1
}

func (c *call) serveSandbox(id, portText string) (err error) {
	port, err := strconv.ParseUint(cmp.Or(portText, strconv.Itoa(commandPort)), 10, 16)
	if err != nil {
		return fault.New(fault.InvalidArgument, "%s must be the number of a port", portHeader)
	}
	isFile := port == commandPort && c.R.URL.Path == "/files"
	given := cmp.Or(c.R.Header.Get(accessHeader), c.R.Header.Get(trafficHeader))
	if holder := given[:max(0, strings.LastIndexByte(given, '.'))]; equal(given, c.api.secret(holder, id)) {
		c.holder = holder
	} else if !isFile || !c.R.URL.Query().Has("signature") {
		return errUnauthorized
	} else if id, err = c.checkSignature(id); err != nil {
		return err
	}
	isOwn := port == commandPort || port == interpreterPort
	return c.Admit(api.TokenOwner(c.holder), isOwn && !isFile && !isInputStream(c.R), func() error {
		if err := c.awake(id); err != nil {
			return err
		}
		switch {
		case isFile:
			return c.serveFile()
		case port == interpreterPort:
			return c.serveInterpreter()
		case port != commandPort:
			return c.servePort(int(port))
		case c.R.URL.Path == "/health":
			c.W.WriteHeader(http.StatusNoContent)
			return nil
		}
		return c.serveProcedure()
	})
}

// awake finds a sandbox that runs. To the SDKs, the status 502 means that one does not.
func (c *call) awake(id string) error {
	err := c.find(id)
	if err == nil && c.sandbox.State == api.Paused && c.lifecycle().AutoResume {
		return c.resume(c.lifecycle().Seconds)
	}
	if fault.Is(err, fault.NotFound) || err == nil && c.sandbox.State == api.Paused {
		return statusError{http.StatusBadGateway, "a running sandbox of that id was not found"}
	}
	return err
}

// abortIfGone drops the connection if the sandbox has ended during a response. That is how the SDKs expect to learn of it.
func (c *call) abortIfGone() {
	if c.R.Context().Err() == nil && fault.Is(c.find(c.sandbox.Name), fault.NotFound) {
		panic(http.ErrAbortHandler)
	}
}
