package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMetricIsFoundOnlyByItsWholeName(t *testing.T) {
	const scraped = `# TYPE keys counter
keys{model="a",outcome="published"} 1
keys{model="a",outcome="deleted"} 2
keys{model="b",outcome="published"} 4
keys_in_doubt 8
ready 0
`
	for selector, want := range map[string]float64{
		"keys": 7, `keys{model="a"`: 3, `keys{model="b",outcome="published"}`: 4, "keys_in_doubt": 8, "ready": 0,
	} {
		sum, found := sumSeries(t, scraped, selector)
		require.True(t, found, selector)
		require.Equal(t, want, sum, selector)
	}
	for _, selector := range []string{"key", "nothing", `keys{model="c"`, `ready{model="a"}`} {
		_, found := sumSeries(t, scraped, selector)
		require.False(t, found, selector)
	}
}
