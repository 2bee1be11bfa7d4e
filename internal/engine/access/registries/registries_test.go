package registries

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/runtimes"
)

// The index and its files lie on two hosts here, as those of the public registries do.
func TestOnlyWhatAnIndexListsIsRead(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "file ", r.RequestURI, r.Header.Get("Authorization"))
	}))
	defer files.Close()
	pages := map[string]string{
		"/simple/a-2b/":      `<a href="FILES/a-2b-1.0.tar.gz?sig=1#sha256=0">x</a><a href="FILES/a_2b-1.0-py3-none-any.whl">x</a>`,
		"/private/@ours%2fa": `{"tarball": "FILES/@ours/a/own", "versions": {"1": {"tarball": "FILES/@ours/a/own", "dist": {"tarball": "FILES/@ours/a/1"}}}}`,
		"/cargo/config.json": `{"dl": "FILES/{prefix}/{crate}/{crate}-{version}.crate"}`,
	}
	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if page, ok := pages[r.RequestURI]; ok {
			fmt.Fprint(w, strings.ReplaceAll(page, "FILES", files.URL))
		} else if strings.HasSuffix(r.URL.Path, ".zip") {
			http.Redirect(w, r, files.URL+"/signed", http.StatusFound)
		} else {
			fmt.Fprint(w, "index ", r.RequestURI)
		}
	}))
	defer index.Close()
	login := strings.Replace(index.URL, "//", "//ada:secret@", 1)
	reader := NewReader(
		mirrors.Settings{
			PyPI: login + "/simple", Npm: login + "/npm", NpmScopes: map[string]string{"@ours": login + "/private/"},
			GoProxy: login + "/go,direct", GoSumDB: "sums.test " + login + "/sums", Cargo: "sparse+" + login + "/cargo/",
		},
		Defaults{Cargo: "sparse+https://default.test/"},
		egress.Policy{AnyHost: true, Private: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}},
		runtimes.Rules{Allow: []string{"a-2b", "@ours/*", "example.test/Mod", "some_crate"}})
	defer reader.Close()

	for address, want := range map[string]string{
		files.URL + "/a-2b-1.0.tar.gz?data":                    "file /a-2b-1.0.tar.gz?sig=1",
		files.URL + "/a_2b-1.0-py3-none-any.whl.metadata":      "file /a_2b-1.0-py3-none-any.whl.metadata",
		files.URL + "/other/a_2b-1.0-py3-none-any.whl":         "is not among the host's registries",
		files.URL + "/b-1.0-py3-none-any.whl":                  "the package b is not on the operator's list packages.allow",
		index.URL + "/npm/@ours%2fb":                           "index /private/@ours%2fb",
		files.URL + "/@ours/a/1":                               "file /@ours/a/1",
		files.URL + "/@ours/a/own":                             "is not among the host's registries",
		index.URL + "/go/example.test/!mod/@v/v1.0.0.zip":      "file /signed",
		index.URL + "/go/example.test/!mod/../b/@v/list":       "names none",
		index.URL + "/sums/tile/8/0/x001/234.p/5":              "index /sums/tile/8/0/x001/234.p/5",
		index.URL + "/sums/lookup/example.test/b@v1.0.0":       "packages.allow",
		"https://default.test/so/me/some-crate":                "index /cargo/so/me/some-crate",
		files.URL + "/so/me/some_crate/some_crate-1.0.0.crate": "file /so/me/some_crate/some_crate-1.0.0.crate",
		files.URL + "/so/me/some_crate/other-1.0.0.crate":      "is not among the host's registries",
	} {
		answer := httptest.NewRecorder()
		_, err := reader.Answer(answer, httptest.NewRequest(http.MethodGet, address, nil))
		if got := answer.Body.String(); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %q and %v, and not %q", address, got, err, want)
		}
	}
}
