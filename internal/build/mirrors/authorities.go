package mirrors

import (
	"encoding/pem"
	"os"
	"path/filepath"
)

// bundleVariables name a CA bundle, each for some of the package managers.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO",
}

// BundleEnv returns the variables that make clients trust the CA bundle at path.
func BundleEnv(path string) []string {
	var env variables
	env.set(path, bundleVariables...)
	return env
}

// authorities merges the system's bundle with those that variables name. It copies certificates
// only, because such a file may also hold a private key.
func (h host) authorities() []byte {
	paths := []string{
		filepath.Join(h.etc, "ssl/certs/ca-certificates.crt"),
		filepath.Join(h.etc, "pki/tls/certs/ca-bundle.crt"),
	}
	for _, name := range bundleVariables {
		paths = append(paths, h.env[name])
	}
	var bundle []byte
	seen := map[string]bool{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				bundle = append(bundle, pem.EncodeToMemory(block)...)
			}
		}
	}
	return bundle
}
