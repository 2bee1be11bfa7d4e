//go:build e2e

package access

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

const (
	offerRegistries = "[network]\nregistries = true\n"
	password        = "mock-password-1234"
)

var (
	withRegistries = testbed.WithHosts("registries")
	inBash         = testbed.Args{"language": "bash", "timeout": 180_000}
)

// newRegistriesBed returns a bed whose mirrors are one mock, behind TLS and a login. Each ecosystem has the packages good, more and banned.
func newRegistriesBed(t *testing.T, settings ...string) (*testbed.Bed, *testbed.Registry) {
	t.Helper()
	registry, trust := testbed.NewSecureRegistry(t)
	registry.RequireLogin("ada", password)
	for _, name := range []string{"good", "more", "banned"} {
		registry.AddPython(testbed.Release{Name: name, Version: "1.0.0"})
		registry.AddNpm(testbed.Release{Name: name, Version: "1.0.0"})
		registry.AddGo(testbed.Release{Name: "example.test/" + name, Version: "v1.0.0"})
		registry.PublishCrate(name, "1.0.0")
	}
	return testbed.New(t, slices.Concat(registry.Env(), []string{trust, registry.CargoMirror(t), "CTRBOX_PACKAGES_DENY=*banned"}, settings)...), registry
}

func TestRegistriesServeEachPackageManagerUnderTheRules(t *testing.T) {
	bed, registry := newRegistriesBed(t)
	server := bed.WithConfig(offerRegistries).Serve()
	// In each case NAME is installed from Bash, and then used by the session's own language.
	for _, c := range []struct{ language, layer, prepare, install, use string }{
		{"python", "good", "", "pip install -q NAME && NAME && python3 -c 'import NAME'", "import NAME; print(NAME.__version__)"},
		{"bash", "", "uv venv -q", "uv pip install -q NAME", ".venv/bin/NAME"},
		{"javascript", "good", "npm init -y", "npm install NAME", "console.log(require('NAME').version)"},
		{"typescript", "", "echo {} >package.json", "bun add NAME", "console.log(require('NAME').version)"},
		{"go", "example.test/good", "go mod init m", "go get example.test/NAME", "import mock \"example.test/NAME\"\nfmt.Println(mock.Version)"},
		{"rust", "good", "cargo init -q --name m --vcs none", "cargo add -q NAME && cargo build -q", `println!("{}", NAME::VERSION);`},
	} {
		t.Run(c.language, func(t *testing.T) {
			server := server.In(t)
			server.Create(c.language, c.language, withRegistries)
			installs := func(name string) {
				t.Helper()
				if ran := server.Eval(c.language, strings.ReplaceAll(c.install, "NAME", name), inBash); ran.ExitCode != 0 || len(ran.Notes) > 0 {
					t.Fatalf("installing %s gave %+v", name, ran)
				}
				ran := server.Eval(c.language, strings.ReplaceAll(c.use, "NAME", name), testbed.Args{"timeout": 180_000})
				if !strings.HasSuffix(ran.Stdout, "1.0.0\n") {
					t.Errorf("using %s gave %+v", name, ran)
				}
			}
			server.Eval(c.language, "true; "+c.prepare, inBash)
			installs("good")
			// A layer's settings keep the tools offline in other sessions.
			if c.layer != "" {
				server.Install(c.language, c.layer)
				installs("more")
			}
			ran := server.Eval(c.language, strings.ReplaceAll(c.install, "NAME", "banned"), inBash)
			if testbed.Contains(t, ran.Stderr+strings.Join(ran.Notes, " "), "banned is on the operator's list packages.deny"); ran.ExitCode == 0 {
				t.Errorf("a denied package gave %+v", ran)
			}
			server.Act("destroy", c.language)
		})
	}
	for _, suffix := range []string{"banned", "banned/", "banned/@v/list"} {
		if registry.Requests(suffix) > 0 {
			t.Errorf("the registry was asked for %s", suffix)
		}
	}
}

// With every package denied, nothing is asked of a real registry. The cause shows that the proxy knew the host and read the path.
func TestRegistriesIncludeEachToolsDefault(t *testing.T) {
	server := testbed.New(t, "CTRBOX_PACKAGES_DENY=*").WithConfig(offerRegistries).Serve()
	for language, command := range map[string]string{"python": "pip install six", "javascript": "npm view six", "go": "go list -m example.test/six@v1.0.0"} {
		server.Create(language, language, withRegistries)
		ran := server.Eval(language, command, inBash)
		testbed.Contains(t, ran.Stderr+strings.Join(ran.Notes, " "), "six is on the operator's list packages.deny")
	}
}

func TestRegistriesAllowNoUploadAndNoOtherHost(t *testing.T) {
	bed, registry := newRegistriesBed(t)
	plain, secure := testbed.NewMockHost(t, httptest.NewServer), testbed.NewMockHost(t, httptest.NewTLSServer)
	var carried atomic.Int64
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 || r.URL.RawQuery != "" || r.Header.Get("X-Data") != "" {
			carried.Add(1)
		}
		if r.URL.Path == "/npm/moved" {
			http.Redirect(w, r, plain.URL, http.StatusFound)
		}
		return r.URL.Path == "/npm/moved"
	})
	server := bed.WithConfig(offerRegistries).Serve()
	server.Create("s", "bash", withRegistries)
	base := registry.URL()
	for _, c := range []struct{ arguments, status, cause string }{
		{"-I " + base + "/npm/good", "200", ""},
		{"-X GET -d data -H 'X-Data: 1' " + base + "/npm/good?data", "200", ""},
		{base + "/files/good-1.0.0-py3-none-any.whl", "200", ""},
		{"-X PUT -d data " + base + "/npm/good", "403", "read-only"},
		{"--noproxy '' -d data " + base + "/simple/good/", "403", "read-only"},
		{"-X DELETE " + base + "/npm/good", "403", "read-only"},
		{base + "/npm/-/whoami", "403", "names none"},
		{"--path-as-is " + base + "/npm/good/../banned", "403", "names none"},
		{base + "/simple/BANNED/", "403", "packages.deny"},
		{base + "/files/banned-1.0.0-py3-none-any.whl", "403", "packages.deny"},
		{base + "/npm/banned/-/banned-1.0.0.tgz", "403", "packages.deny"},
		{base + "/go/example.test/banned/@v/v1.0.0.zip", "403", "packages.deny"},
		{base + "/crates/banned/1.0.0/download", "403", "packages.deny"},
		{"-L " + base + "/npm/moved", "403", "packages.private_addresses"},
		{"--noproxy '' " + plain.URL, "403", plain.Host + " is not among the host's registries"},
		{"--noproxy '' " + secure.URL + "/files/good-1.0.0-py3-none-any.whl", "403", secure.Host + " is not among the host's registries"},
	} {
		ran := server.Eval("s", "curl -sS -o /dev/null -w '%{http_code}' "+c.arguments)
		if ran.Stdout != c.status || !strings.Contains(strings.Join(ran.Notes, " "), c.cause) {
			t.Errorf("curl %s gave %+v, and not %s with %q", c.arguments, ran, c.status, c.cause)
		}
	}
	if reached := plain.Requests.Load() + secure.Requests.Load(); reached > 0 || carried.Load() > 0 {
		t.Errorf("%d requests reached another host, and %d carried more than a path", reached, carried.Load())
	}
	testbed.Contains(t, server.Do("sandbox_security", testbed.Args{"action": "events", "count": 200}, nil).Text(),
		`"network":["registries"]`, "NETWORK_CONNECT", `"package":"good"`, "NETWORK_BLOCKED", "read-only")
}

func TestRegistriesShowNoCredential(t *testing.T) {
	bed, registry := newRegistriesBed(t)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Set-Cookie", "login="+password)
		w.Header().Set("X-Login", r.Header.Get("Authorization"))
		return false
	})
	server := bed.WithConfig(offerRegistries).Serve()
	server.Create("s", "bash", withRegistries)
	ran := server.Eval("s", "curl -sSi "+registry.URL()+"/simple/good/; env; ls -R /ctrbox/host; grep -rhIv -e '^[A-Za-z0-9+/=]*$' -e CERTIFICATE /ctrbox/host ~")
	testbed.Contains(t, ran.Stdout, "good-1.0.0", "PIP_INDEX_URL="+registry.URL())
	seen := ran.Stdout + server.Do("sandbox_security", testbed.Args{"action": "events"}, nil).Text()
	for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte("ada:" + password)), "PRIVATE KEY", "registries.json"} {
		if strings.Contains(seen, secret) {
			t.Errorf("%q shows in\n%s", secret, seen)
		}
	}
}

func TestRegistriesAreOffByDefaultAndAtStrict(t *testing.T) {
	bed, _ := newRegistriesBed(t)
	const noRoute = "echo 'Network is unreachable' >&2"
	for config, cause := range map[string]string{"": "the operator can offer them", "security = \"strict\"\n" + offerRegistries: "strict"} {
		server := bed.WithConfig(config).Serve()
		server.Refused("sandbox_session", testbed.Args{"action": "create", "name": "s", "language": "bash", "network": "registries"},
			"blocked", cause, "network.registries")
		testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"network":[]`)
		if notes := strings.Join(server.Run("bash", noRoute).Notes, " "); strings.Contains(notes, "registries") {
			t.Errorf("a note says %q", notes)
		}
	}

	server := bed.WithConfig(offerRegistries).Serve()
	testbed.Contains(t, server.Do("sandbox_inspect", testbed.Args{"target": "environment"}, nil).Text(), `"network":["registries"]`)
	server.Create("unasked", "bash")
	ran := server.Eval("unasked", "echo ${https_proxy-none}; "+noRoute)
	testbed.Contains(t, ran.Stdout+strings.Join(ran.Notes, " "), "none\n", `"network": ["registries"]`)

	// A host of that name gives no registry.
	server = bed.WithConfig(testbed.OfferHosts("registries")).Serve()
	if got := server.Create("host", "bash", withRegistries).Network; !slices.Equal(got, []string{"registries"}) {
		t.Errorf("the session lists %v", got)
	}
	testbed.WantShown(t, server.Eval("host", "echo ${https_proxy:+proxy} ${PIP_INDEX_URL-none}"), "proxy none")
}

func TestRegistriesCombineWithHostsAndOutliveTheirServers(t *testing.T) {
	bed, registry := newRegistriesBed(t)
	mock := testbed.NewMockHost(t, httptest.NewServer)
	offering := bed.WithConfig(testbed.OfferHosts(mock.Host) + "registries = true\n")
	offering.Must("sessions", "create", "s", "-l", "bash", "--network", "registries", "--network", mock.Host)
	both := fmt.Sprintf("curl -sSf -d upload %s; curl -sSf %s/npm/good | jq -r .name", mock.URL, registry.URL())

	first := offering.Serve()
	testbed.WantShown(t, first.Eval("s", "k=1; "+both), "hellogood")
	first.Kill()
	ran := bed.WithConfig(testbed.OfferHosts(mock.Host)).Serve().Eval("s", both)
	if testbed.Contains(t, strings.Join(ran.Notes, " "), "network.registries"); ran.Stdout != "hello" {
		t.Errorf("without the offer, the session got %+v", ran)
	}
	second := offering.Serve()
	testbed.WantShown(t, second.Eval("s", "echo $k; "+both), "1\nhellogood")

	second.Act("fork", "s", testbed.Args{"to": "copy"})
	testbed.Contains(t, second.Do("sandbox_session", testbed.Args{"action": "get", "name": "copy"}, nil).Text(), `"network":["`+mock.Host+`","registries"]`)
	testbed.WantShown(t, testbed.RebootSessions(t, offering, second).Eval("copy", both), "hellogood")
}
