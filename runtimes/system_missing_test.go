package runtimes

import (
	"strings"
	"testing"
)

func TestMissingSystemPackages(t *testing.T) {
	const absent = ": cannot open shared object file: No such file or directory\n"
	for stderr, want := range map[string]string{
		"ImportError: libGL.so.1" + absent: "libgl1",
		"  File \"/ctrbox/packages/lib/python3.13/site-packages/cv2/__init__.py\"\nImportError: libxcb.so.1" + absent: "libgl1 libglib2.0-0t64",
		"./a: error while loading shared libraries: libusb-1.0.so.0" + absent:                                         "libusb-1.0-0",
		"chrome: error while loading shared libraries: libnss3.so" + absent:                                           "libnss3",
		"OSError: libcudart.so.12" + absent:                                                                           "",
		"OSError: libmine.so" + absent:                                                                                "",
		"ExecutableNotFound: failed to execute PosixPath('dot'), make sure":                                           "graphviz",
		"/bin/sh: 1: ffmpeg: not found\n":                                                                             "ffmpeg",
		"/bin/sh: 1: ffmepg: not found\n":                                                                             "",
		"FileNotFoundError: [Errno 2] No such file or directory: 'dot'\n":                                             "",
	} {
		if _, got := MissingSystemPackages(stderr); strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", stderr, got, want)
		}
	}
}
