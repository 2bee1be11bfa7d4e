// Package registries lets a session's own package managers read the host's registries.
//
// The session's proxy shows each request to a Reader. The Reader admits one only if its path names a package in a registry, or if it is
// for a file to which the registry's own index points. It applies the package rules to that name, and then makes a request of its own,
// with the host's credentials. So the sandbox sends no body, query or credential, and chooses no host.
package registries

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/runtimes"
)

// Reader is one sandbox's egress.Inspector. It is safe for concurrent use.
type Reader struct {
	settings mirrors.Settings
	policy   egress.Policy
	rules    runtimes.Rules
	// indexes are sorted by their paths, the longest first.
	indexes []index

	mu sync.Mutex
	// clients has one for each package manager, so that none borrows another's credentials.
	clients map[string]*egress.Proxy
	// listed remembers files that an index has just listed, because clients ask for one file several times.
	listed map[string]listedFile

	// crates matches the URLs of Cargo's downloads, once its index has been asked.
	crates atomic.Pointer[regexp.Regexp]
}

// NewReader returns a Reader for the host's mirrors and, where it has none, the defaults. policy says where a registry may keep its files.
func NewReader(host mirrors.Settings, defaults Defaults, policy egress.Policy, rules runtimes.Rules) *Reader {
	r := &Reader{settings: defaults.fill(host), policy: policy, rules: rules, clients: map[string]*egress.Proxy{}, listed: map[string]listedFile{}}
	r.indexes = indexesOf(r.settings.Anonymous(), defaults)
	slices.SortStableFunc(r.indexes, func(a, b index) int { return cmp.Compare(len(b.at.Path), len(a.at.Path)) })
	return r
}

// Close ends the connections to the registries.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		_ = client.Close()
	}
}

// Serves reports whether an index lies on a URL's host and port.
func (r *Reader) Serves(address *url.URL) bool {
	return slices.ContainsFunc(r.indexes, func(i index) bool { return hostOf(i.at) == hostOf(address) })
}

func hostOf(address *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(address.Hostname()), ".") + ":" + egress.Port(address)
}

// wanted is what a request asks for.
type wanted struct {
	*ecosystem
	// name is the package's. It is empty for the few files that describe a registry as a whole.
	name string
	from *url.URL
	// lookup says that the client may only be trying the name out.
	lookup bool
}

// These are the only headers that pass. Others could carry a login: the client's own on the way out, or a cookie on the way back.
var (
	requestHeaders  = []string{"Accept", "Accept-Encoding", "If-Modified-Since", "If-None-Match", "If-Range", "Range", "User-Agent"}
	responseHeaders = []string{
		"Accept-Ranges", "Age", "Cache-Control", "Content-Encoding", "Content-Length", "Content-Range", "Content-Type", "Date", "Etag",
		"Last-Modified", "Retry-After", "Vary",
	}
)

// Answer replies to a request for a package, and declines any other.
func (r *Reader) Answer(w http.ResponseWriter, request *http.Request) (name string, err error) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return "", r.decline(request.URL, "is read-only here, so only GET and HEAD requests are passed on")
	}
	want, err := r.identify(request)
	if err != nil {
		return want.name, err
	}
	header := http.Header{}
	copyHeaders(header, request.Header, requestHeaders)
	response, err := r.fetch(request, request.Method, want, header)
	if err != nil {
		return want.name, err
	}
	defer response.Body.Close()
	copyHeaders(w.Header(), response.Header, responseHeaders)
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		// This breaks the connection, so that the client cannot take half a file for the whole.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
	}
	return want.name, nil
}

func copyHeaders(to, from http.Header, names []string) {
	for _, name := range names {
		if values := from[name]; values != nil {
			to[name] = values
		}
	}
}

// identify finds the package that a request is for, and applies the rules to it.
func (r *Reader) identify(request *http.Request) (wanted, error) {
	for _, i := range r.indexes {
		if want, ok := i.match(request.URL); ok {
			if want.ecosystem == npm {
				want.from = r.inScope(want, i)
			}
			return want, r.check(want)
		}
	}
	for _, find := range []func(*http.Request) (wanted, error){r.findPythonFile, r.findNpmFile, r.findCrate} {
		if want, err := find(request); err != nil || want.from != nil {
			return want, err
		}
	}
	return wanted{}, r.decline(request.URL, "serves only packages here, and the request's path names none")
}

// decline says that a URL's host is no registry. If it is one, atRegistry says what else is wrong.
func (r *Reader) decline(address *url.URL, atRegistry string) error {
	if r.Serves(address) {
		return egress.Declined("the registry " + hostOf(address) + " " + atRegistry)
	}
	// A file that cannot be read may be the one that names this host.
	for _, e := range []*ecosystem{python, npm, golang, cargo} {
		if err := r.settings.Check(e.installer.Name); err != nil {
			return egress.Declined(fmt.Sprintf("%s is not known as a registry: %v", hostOf(address), err))
		}
	}
	return egress.Declined(hostOf(address) + " is not among the host's registries, nor among this session's hosts from the setting network.hosts")
}

func (r *Reader) check(want wanted) error {
	err := r.settings.Check(want.installer.Name)
	if err == nil && want.name != "" {
		err = r.rules.Check(want.installer, want.name, "the package")
	}
	if err != nil {
		return egress.Denied{Reason: err.Error(), AsMissing: want.lookup}
	}
	return nil
}

// fetch follows redirects itself. Their targets are the registry's choice, and may be signed URLs that the sandbox need not see.
func (r *Reader) fetch(cause *http.Request, method string, want wanted, header http.Header) (*http.Response, error) {
	transport, err := r.client(want.installer.Name)
	if err != nil {
		return nil, err
	}
	request := (&http.Request{Method: method, URL: want.from, Header: header}).WithContext(cause.Context())
	response, err := (&http.Client{Transport: transport}).Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // The whole error would quote the URL.
	}
	return response, err
}

func (r *Reader) client(manager string) (_ *egress.Proxy, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	client := r.clients[manager]
	if client == nil {
		own, _ := r.settings.For(manager)
		if client, err = egress.New(own.ProxyOptions(r.policy)); err != nil {
			return nil, err
		}
		r.clients[manager] = client
	}
	return client, nil
}
