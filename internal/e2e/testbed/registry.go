package testbed

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Registry is a mock of Python's, npm's and Go's registries, on loopback. It is safe for concurrent use.
type Registry struct {
	server *httptest.Server

	mu        sync.Mutex
	pages     map[string][]byte
	releases  map[string][]Release
	requests  []string
	login     *url.Userinfo
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Release is one version of a package.
type Release struct {
	Name, Version string
	// Needs are a Python package's dependencies.
	Needs []string
	// Code is added to the package's one module, which always exports its version.
	Code string
	// Script, if set, runs during the install: Python that builds a source package, or npm's postinstall command.
	Script string
	// Fields and Files are added to an npm package's package.json, and to its archive.
	Fields Args
	Files  Files
}

// NewRegistry starts an empty registry, which the caller must Close.
func NewRegistry() *Registry { return startRegistry(httptest.NewServer) }

// NewSecureRegistry starts an empty registry behind TLS, and returns the variable that makes a server trust it. It is closed when the test ends.
func NewSecureRegistry(t *testing.T) (_ *Registry, trust string) {
	t.Helper()
	r := startRegistry(httptest.NewTLSServer)
	t.Cleanup(r.Close)
	return r, TrustMock(t, r.server)
}

// URL is the registry's address, without a login or a path.
func (r *Registry) URL() string { return r.server.URL }

func startRegistry(start func(http.Handler) *httptest.Server) *Registry {
	r := &Registry{pages: map[string][]byte{}, releases: map[string][]Release{}}
	r.server = start(http.HandlerFunc(r.serve))
	return r
}

// Close stops the registry. It can be repeated.
func (r *Registry) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// Env returns the variables that make a server use this registry.
func (r *Registry) Env() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	scheme, _, _ := strings.Cut(r.server.URL, ":")
	base := (&url.URL{Scheme: scheme, User: r.login, Host: r.server.Listener.Addr().String()}).String()
	return []string{
		"UV_DEFAULT_INDEX=" + base + "/simple", "npm_config_registry=" + base + "/npm/", "GOPROXY=" + base + "/go", "GOSUMDB=off",
	}
}

// RequireLogin refuses requests without these credentials. Env has them from then on.
func (r *Registry) RequireLogin(user, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.login = url.UserPassword(user, password)
}

// Intercept passes each request to handle first, which returns true if it has answered. A nil handle turns this off.
func (r *Registry) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = handle
}

// Requests counts the requests so far whose path has the given suffix.
func (r *Registry) Requests(suffix string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(r.requests), func(path string) bool { return !strings.HasSuffix(path, suffix) }))
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.URL.Path)
	page, found := r.pages[request.URL.Path]
	login, intercept := r.login, r.intercept
	r.mu.Unlock()
	user, password, _ := request.BasicAuth()
	switch {
	case login != nil && url.UserPassword(user, password).String() != login.String():
		http.Error(w, "log in first", http.StatusUnauthorized)
	case intercept != nil && intercept(w, request):
	case found:
		if strings.HasPrefix(request.URL.Path, "/npm/") && json.Valid(page) {
			w.Header().Set("Content-Type", "application/json")
		}
		_, _ = w.Write(page)
	default:
		http.NotFound(w, request)
	}
}

// publish adds a release's files, and then the index that describe makes of all releases of its package.
func (r *Registry) publish(index string, release Release, files map[string][]byte, describe func([]Release) []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for path, content := range files {
		r.pages[path] = content
	}
	r.releases[index] = append(r.releases[index], release)
	r.pages[index] = describe(r.releases[index])
}
