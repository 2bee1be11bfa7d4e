//go:build e2e && ml

package warm

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestMLLibrariesAreImportedAheadAndDrawOtherNumbersInEachCall(t *testing.T) {
	bed := testbed.New(t)
	if err := testbed.BuildImages("ml"); err != nil {
		t.Fatal(err)
	}
	server, ml := bed.Serve(), testbed.Args{"ml": true}
	for _, source := range []string{
		"import torch\nprint(torch.rand(4))",
		"from sklearn.model_selection import train_test_split\nprint(train_test_split(range(30)))",
		"import seaborn, xgboost, lightgbm, statsmodels.api, pyarrow.parquet, numpy\nprint(seaborn.algorithms.bootstrap(range(99), n_boot=3), numpy.random.rand())",
	} {
		if first := warmUp(t, server, source, ml); first == warmUp(t, server, source, ml) {
			t.Errorf("%s printed %s twice", source, first)
		}
	}
}
