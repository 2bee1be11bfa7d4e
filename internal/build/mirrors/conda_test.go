package mirrors

import "testing"

func TestEveryFormOfACondaMirror(t *testing.T) {
	const alias = "channel_alias: http://alias.test/\n"
	for want, c := range map[string]struct{ env, files table }{
		"":                               {files: table{"home/.condarc": "channels: [defaults]\n"}},
		"http://own.test/forge":          {table{"CTRBOX_CONDA_MIRROR": "http://own.test/forge", "CONDA_CHANNEL_ALIAS": "http://other.test"}, nil},
		"http://set.test/conda-forge":    {table{"MAMBA_CHANNEL_ALIAS": "http://set.test"}, table{"home/.condarc": alias}},
		"http://alias.test/conda-forge":  {files: table{"home/.condarc": alias, "etc/conda/.condarc": "channel_alias: http://other.test"}},
		"http://custom.test/conda-forge": {files: table{"etc/conda/condarc": alias + "custom_channels:\n  conda-forge: http://custom.test\n"}},
		"http://first.test/forge":        {files: table{"home/.mambarc": alias + "mirrored_channels:\n  conda-forge: [http://first.test/forge, http://b.test]"}},
	} {
		if got := fakeHost(t, c.env, c.files).read().Conda; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
