package gowrap

import (
	"slices"
	"strings"
)

// standard is "go list std" of the image's toolchain, without its internal packages. It is sorted.
var standard = strings.Fields(`
	archive/tar archive/zip bufio bytes cmp compress/bzip2 compress/flate compress/gzip compress/lzw
	compress/zlib container/heap container/list container/ring context crypto crypto/aes crypto/cipher crypto/des
	crypto/dsa crypto/ecdh crypto/ecdsa crypto/ed25519 crypto/elliptic crypto/fips140 crypto/hkdf crypto/hmac
	crypto/md5 crypto/mlkem crypto/pbkdf2 crypto/rand crypto/rc4 crypto/rsa crypto/sha1 crypto/sha256 crypto/sha3
	crypto/sha512 crypto/subtle crypto/tls crypto/x509 crypto/x509/pkix database/sql database/sql/driver
	debug/buildinfo debug/dwarf debug/elf debug/gosym debug/macho debug/pe debug/plan9obj embed encoding
	encoding/ascii85 encoding/asn1 encoding/base32 encoding/base64 encoding/binary encoding/csv encoding/gob
	encoding/hex encoding/json encoding/pem encoding/xml errors expvar flag fmt go/ast go/build
	go/build/constraint go/constant go/doc go/doc/comment go/format go/importer go/parser go/printer go/scanner
	go/token go/types go/version hash hash/adler32 hash/crc32 hash/crc64 hash/fnv hash/maphash html html/template
	image image/color image/color/palette image/draw image/gif image/jpeg image/png index/suffixarray io io/fs
	io/ioutil iter log log/slog log/syslog maps math math/big math/bits math/cmplx math/rand math/rand/v2 mime
	mime/multipart mime/quotedprintable net net/http net/http/cgi net/http/cookiejar net/http/fcgi
	net/http/httptest net/http/httptrace net/http/httputil net/http/pprof net/mail net/netip net/rpc
	net/rpc/jsonrpc net/smtp net/textproto net/url os os/exec os/signal os/user path path/filepath plugin reflect
	regexp regexp/syntax runtime runtime/cgo runtime/coverage runtime/debug runtime/metrics runtime/pprof
	runtime/race runtime/trace slices sort strconv strings structs sync sync/atomic syscall testing
	testing/fstest testing/iotest testing/quick testing/slogtest text/scanner text/tabwriter text/template
	text/template/parse time time/tzdata unicode unicode/utf16 unicode/utf8 unique unsafe weak
`)

// sharedNames chooses among standard packages of the same name. The first one of whose members the source uses any wins.
// The one that lists no members is the default.
var sharedNames = map[string][]struct{ path, members string }{
	"rand": {
		{"math/rand/v2", "ChaCha8 Int32 Int32N Int64 Int64N IntN N NewChaCha8 NewPCG PCG Uint Uint32N Uint64N UintN"},
		{"crypto/rand", "Prime Read Reader Text"},
		{"math/rand", ""},
	},
	"template": {{"html/template", "CSS HTML HTMLAttr JS JSStr Srcset URL"}, {"text/template", ""}},
	"scanner":  {{"go/scanner", "Error ErrorHandler ErrorList Mode PrintError"}, {"text/scanner", ""}},
	"pprof":    {{"net/http/pprof", "Cmdline Handler Index Symbol Trace"}, {"runtime/pprof", ""}},
}

var standardByName = func() map[string]string {
	paths := map[string]string{}
	for _, path := range standard {
		paths[packageName(path)] = path
	}
	return paths
}()

// IsStandard reports whether the standard library has a package at the import path.
func IsStandard(path string) bool {
	_, found := slices.BinarySearch(standard, path)
	return found
}

// standardPackage returns the path of the package with this name, given the members that are used.
func standardPackage(name string, used []string) string {
	for _, candidate := range sharedNames[name] {
		members := strings.Fields(candidate.members)
		if len(members) == 0 || slices.ContainsFunc(used, func(member string) bool { return slices.Contains(members, member) }) {
			return candidate.path
		}
	}
	return standardByName[name]
}
