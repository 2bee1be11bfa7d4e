package registries

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/html"
)

// A registry may keep its files anywhere, and a lock file sends a tool straight to them. So the Reader guesses
// the package from a file's URL, and asks the index whether that package has such a file. It needs no earlier request for that.

const (
	maxPageBytes   = 256 << 20
	maxListedFiles = 1024
	// listedFor is short, because a listed URL may hold a signature that expires.
	listedFor = time.Minute
)

type listedFile struct {
	wanted
	until time.Time
}

var (
	// A source archive's name and its version may both hold dashes, so there are two guesses for it.
	pythonFiles = []*regexp.Regexp{
		regexp.MustCompile(`^(\w[\w.]{0,200})-.*\.whl$`),
		regexp.MustCompile(`^(` + pythonName + `)-v?\d.*\.(?:tar\.\w+|tgz|zip)$`),
		regexp.MustCompile(`^(\w[\w.-]{0,200}?)-v?\d.*\.(?:tar\.\w+|tgz|zip)$`),
	}
	pythonSeparators = regexp.MustCompile(`[._-]+`)
	npmFiles         = []*regexp.Regexp{regexp.MustCompile(`/(@` + npmWord + `/` + npmWord + `)/`), regexp.MustCompile(`/(` + npmWord + `)/-/`)}
	hasVersion       = regexp.MustCompile(version)
)

// guesses returns the different names that the patterns find.
func guesses(patterns []*regexp.Regexp, text string) (names []string) {
	for _, pattern := range patterns {
		if groups := pattern.FindStringSubmatch(text); groups != nil && !slices.Contains(names, groups[1]) {
			names = append(names, groups[1])
		}
	}
	return names
}

func (r *Reader) findPythonFile(request *http.Request) (wanted, error) {
	// An index lists a file once, and serves its metadata beside it.
	file, isMetadata := strings.CutSuffix(request.URL.Path, ".metadata")
	var pages []wanted
	for _, name := range guesses(pythonFiles, path.Base(file)) {
		name = strings.ToLower(pythonSeparators.ReplaceAllString(name, "-"))
		for _, i := range r.indexes {
			if i.ecosystem == python {
				pages = append(pages, wanted{ecosystem: python, name: name, from: join(i.from, name+"/")})
			}
		}
	}
	want, err := r.findListed(request, file, pages, "text/html", links)
	if want.from != nil && isMetadata {
		beside := *want.from
		beside.Path, beside.RawPath = beside.Path+".metadata", beside.EscapedPath()+".metadata"
		want.from = &beside
	}
	return want, err
}

func (r *Reader) findNpmFile(request *http.Request) (wanted, error) {
	if names := guesses(npmFiles, request.URL.Path); names != nil {
		if registry := r.npmIndex(names[0]); registry != nil {
			page := wanted{ecosystem: npm, name: names[0], from: join(registry, names[0])}
			return r.findListed(request, request.URL.Path, []wanted{page}, "application/vnd.npm.install-v1+json, application/json", tarballs)
		}
	}
	return wanted{}, nil
}

// findListed returns the URL, as one of the pages lists it, of the file with that path on the request's host.
// If none lists it, the error is that of a page that was denied or could not be read.
func (r *Reader) findListed(request *http.Request, file string, pages []wanted, accept string, list lister) (_ wanted, failure error) {
	key := hostOf(request.URL) + file
	r.mu.Lock()
	known := r.listed[key]
	r.mu.Unlock()
	if time.Now().Before(known.until) {
		return known.wanted, nil
	}
	for _, page := range pages {
		var found *url.URL
		err := r.read(request, page, accept, func(base *url.URL, body io.Reader) {
			for link := range list(body) {
				if listed, err := base.Parse(link); err == nil && hostOf(listed)+listed.Path == key {
					found = listed
					return
				}
			}
		})
		if found != nil {
			page.from = found
			r.remember(key, page)
			return page, nil
		}
		if err != nil {
			failure = err
		}
	}
	return wanted{}, failure
}

func (r *Reader) remember(key string, file wanted) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.listed) >= maxListedFiles {
		clear(r.listed)
	}
	r.listed[key] = listedFile{file, time.Now().Add(listedFor)}
}

// read applies the rules to a page of an index, and hands it to use if it exists.
func (r *Reader) read(cause *http.Request, page wanted, accept string, use func(base *url.URL, body io.Reader)) error {
	if err := r.check(page); err != nil {
		return err
	}
	response, err := r.fetch(cause, http.MethodGet, page, http.Header{"Accept": {accept}, "Accept-Encoding": {"gzip"}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var body io.Reader = response.Body
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("the registry %s answered with status %d when it was asked for its files", hostOf(page.from), response.StatusCode)
	case response.Header.Get("Content-Encoding") == "gzip":
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	use(response.Request.URL, io.LimitReader(body, maxPageBytes))
	return nil
}

// A lister yields the URLs in a page while it reads, since one page can have many megabytes.
type lister func(io.Reader) iter.Seq[string]

// links lists the files on a page of a Python index.
func links(page io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		tokens := html.NewTokenizer(page)
		tokens.SetMaxBuf(1 << 20)
		for tokens.Next() != html.ErrorToken {
			for _, attribute := range tokens.Token().Attr {
				if attribute.Key == "href" && !yield(attribute.Val) {
					return
				}
			}
		}
	}
}

// tarballs lists the files of an npm package. It takes them from versions.*.dist.tarball alone, because the publisher writes the other fields.
func tarballs(page io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		decoder := json.NewDecoder(page)
		for key := range keys(decoder) {
			if key != "versions" {
				if decoder.Decode(new(json.RawMessage)) != nil {
					return
				}
				continue
			}
			for range keys(decoder) {
				// A struct would also take "Dist" for "dist".
				var release, dist map[string]json.RawMessage
				var tarball string
				if decoder.Decode(&release) != nil {
					return
				}
				if json.Unmarshal(release["dist"], &dist) == nil && json.Unmarshal(dist["tarball"], &tarball) == nil && !yield(tarball) {
					return
				}
			}
			return
		}
	}
}

// keys yields the keys of the object that comes next. The caller decodes each one's value.
func keys(decoder *json.Decoder) iter.Seq[json.Token] {
	return func(yield func(json.Token) bool) {
		if open, _ := decoder.Token(); open != json.Delim('{') {
			return
		}
		for decoder.More() {
			if key, err := decoder.Token(); err != nil || !yield(key) {
				return
			}
		}
	}
}

// crateMarkers turns the quoted markers of a Cargo index's template for downloads into patterns.
var crateMarkers = strings.NewReplacer(`\{crate\}`, `(`+crateName+`)`, `\{version\}`, version, `\{sha256-checksum\}`, `[0-9a-f]{64}`,
	`\{prefix\}`, `[\w-]{1,2}(?:/[\w-]{1,2})?`, `\{lowerprefix\}`, `[\w-]{1,2}(?:/[\w-]{1,2})?`)

func (r *Reader) findCrate(request *http.Request) (wanted, error) {
	at := slices.IndexFunc(r.indexes, func(i index) bool { return i.ecosystem == cargo })
	if at < 0 || !hasVersion.MatchString(request.URL.RequestURI()) {
		return wanted{}, nil
	}
	downloads := r.crates.Load()
	if downloads == nil {
		var config struct{ DL string }
		page := wanted{ecosystem: cargo, from: join(r.indexes[at].from, "config.json")}
		err := r.read(request, page, "application/json", func(_ *url.URL, body io.Reader) { _ = json.NewDecoder(body).Decode(&config) })
		if !strings.Contains(config.DL, "{") {
			config.DL += "/{crate}/{version}/download"
		}
		template, malformed := url.Parse(config.DL)
		if err != nil || malformed != nil || template.Host == "" {
			return wanted{}, err
		}
		if downloads, err = regexp.Compile("^" + crateMarkers.Replace(regexp.QuoteMeta(spell(template))) + "$"); err != nil {
			return wanted{}, err
		}
		r.crates.Store(downloads)
	}
	asked := request.URL
	groups := downloads.FindStringSubmatch(spell(asked))
	if len(groups) < 2 || len(slices.Compact(groups[1:])) > 1 {
		return wanted{}, nil
	}
	want := wanted{ecosystem: cargo, name: groups[1], from: &url.URL{Scheme: asked.Scheme, Host: asked.Host, Path: asked.Path, RawQuery: asked.RawQuery}}
	return want, r.check(want)
}

// spell writes a URL in one way, so that two can be compared.
func spell(address *url.URL) string {
	return address.Scheme + "://" + hostOf(address) + address.Path + "?" + address.RawQuery
}
