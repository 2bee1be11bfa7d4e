package testbed

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"slices"
)

// AddPython publishes a wheel or, with a Script, a source package that names its dependencies only
// when it runs. The name must be an identifier. The module has __version__, and a command of its name prints that.
func (r *Registry) AddPython(release Release) {
	content := wheel(release)
	if release.Script != "" {
		top := release.Name + "-" + release.Version + "/"
		content = tarball(map[string]string{
			top + "pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n",
			top + "made.zip":       string(content),
			top + "backend.py": fmt.Sprintf("import os, shutil\n%s\ndef build_wheel(folder, *_, **__):\n"+
				"    return os.path.basename(shutil.copy('made.zip', os.path.join(folder, %q)))\n", release.Script, wheelName(release)),
		})
	}
	file := func(release Release) string {
		if release.Script != "" {
			return release.Name + "-" + release.Version + ".tar.gz"
		}
		return wheelName(release)
	}
	files := map[string][]byte{"/files/" + file(release): content, "/files/" + file(release) + ".metadata": []byte(wheelMetadata(release))}
	r.publish("/simple/"+release.Name+"/", release, files, func(all []Release) []byte {
		page := []byte("<html><body>\n")
		for _, one := range all {
			page = fmt.Appendf(page, "<a href=\"%s/files/%s\" data-core-metadata=\"%t\">%[2]s</a>\n", r.server.URL, file(one), one.Script == "")
		}
		return page
	})
}

func wheelName(release Release) string {
	return release.Name + "-" + release.Version + "-py3-none-any.whl"
}

func wheelMetadata(release Release) string {
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", release.Name, release.Version)
	for _, need := range release.Needs {
		metadata += "Requires-Dist: " + need + "\n"
	}
	return metadata
}

func wheel(release Release) []byte {
	info := release.Name + "-" + release.Version + ".dist-info/"
	files := map[string]string{
		release.Name + ".py":      fmt.Sprintf("__version__ = %q\ndef main():\n    print(__version__)\n%s\n", release.Version, release.Code),
		info + "METADATA":         wheelMetadata(release),
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "entry_points.txt": fmt.Sprintf("[console_scripts]\n%s = %[1]s:main\n", release.Name),
		info + "RECORD":           "",
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		files[info+"RECORD"] += name + ",,\n"
	}
	return zipped(files)
}

// AddGo publishes a module whose package, mock, has the constant Version.
func (r *Registry) AddGo(release Release) {
	folder, top := "/go/"+release.Name+"/@v/", release.Name+"@"+release.Version+"/"
	manifest := "module " + release.Name + "\n\ngo 1.21\n"
	r.publish(folder+"list", release, map[string][]byte{
		folder + release.Version + ".info": fmt.Appendf(nil, `{"Version": %q}`, release.Version),
		folder + release.Version + ".mod":  []byte(manifest),
		folder + release.Version + ".zip": zipped(map[string]string{
			top + "go.mod": manifest, top + "mock.go": fmt.Sprintf("package mock\n\nconst Version = %q\n%s\n", release.Version, release.Code),
		}),
	}, func(all []Release) (page []byte) {
		for _, one := range all {
			page = fmt.Appendln(page, one.Version)
		}
		return page
	})
}

// zipped and tarball write to memory, which cannot fail.
func zipped(files map[string]string) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file, _ := writer.Create(name)
		_, _ = file.Write([]byte(files[name]))
	}
	_ = writer.Close()
	return archive.Bytes()
}

func tarball(files map[string]string) []byte {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = writer.Write([]byte(files[name]))
	}
	_, _ = writer.Close(), compressor.Close()
	return archive.Bytes()
}
