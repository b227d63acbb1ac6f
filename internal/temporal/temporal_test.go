package temporal_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/temporal"
)

var silent = slog.New(slog.DiscardHandler)

func TestTheConfigOverridesTheEnvironment(t *testing.T) {
	t.Setenv("TEMPORAL_ADDRESS", "env:7233")
	t.Setenv("TEMPORAL_NAMESPACE", "from-env")
	options, err := temporal.Options(config.Temporal{Address: "config:7233"}, silent)
	require.NoError(t, err)
	require.Equal(t, "config:7233", options.HostPort)
	require.Equal(t, "from-env", options.Namespace)
}

func TestTheDevServerGetsNoCredentials(t *testing.T) {
	t.Setenv("TEMPORAL_ADDRESS", "")
	options, err := temporal.Options(config.Temporal{APIKey: "key", TLS: &config.TLS{}}, silent)
	require.NoError(t, err)
	require.Empty(t, options.HostPort)
	require.Nil(t, options.Credentials)
	require.Nil(t, options.ConnectionOptions.TLS)
}

func TestOnlyAPanicOfTheSDKIsLoggedAboveDebug(t *testing.T) {
	var log strings.Builder
	options, err := temporal.Options(config.Temporal{}, slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	options.Logger.Error("Activity error.")
	require.Empty(t, log.String())
	options.Logger.Error("Workflow panic")
	require.Contains(t, log.String(), "level=ERROR")
}

func TestWrappedErrorsAreRecognised(t *testing.T) {
	missing := fmt.Errorf("describe: %w", serviceerror.NewNotFound("gone"))
	failed := fmt.Errorf("update: %w", sdk.NewApplicationError("no", "Closing"))
	require.True(t, temporal.IsNotFound(missing))
	require.False(t, temporal.IsNotFound(failed))
	require.True(t, temporal.Failed(failed, "Closing"))
	require.False(t, temporal.Failed(failed, "Other"))
}

func TestALinkEscapesTheWorkflowID(t *testing.T) {
	require.Equal(t, "http://ui/namespaces/shop/workflows/a%2Fb", temporal.Info{UI: "http://ui/", Namespace: "shop"}.Link("a/b"))
	require.Empty(t, temporal.Info{Namespace: "shop"}.Link("a/b"))
}

func TestAConfiguredBinaryThatIsMissingIsNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "temporal")
	_, err := temporal.FindBinary(config.Path(missing))
	require.ErrorContains(t, err, missing)
}
